#include "console.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>

#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "core/platform/standard_streams.h"

namespace treadle::cli {
namespace {

using platform::Stream;

constexpr std::string_view erase_line = "\r\x1b[K";

bool is_quiet = false;
bool status_is_enabled = false;
std::string status;
std::atomic<bool> status_is_shown = false;
// Whether stdout is a terminal whose last line is unfinished, as it is while text streams.
bool is_mid_line = false;

void hide_status() {
  if (status_is_shown.exchange(false)) platform::write_all(Stream::errors, erase_line);
}

void show_status() {
  if (status.empty() || is_mid_line) return;
  status_is_shown = true;
  platform::write_all(Stream::errors, fmt::format("\r{}\x1b[K", status));
}

void write_message(std::string_view label, std::string_view message) {
  hide_status();
  const bool needs_break = is_mid_line && platform::is_terminal(Stream::errors);
  platform::write_all(Stream::errors,
                      fmt::format("{}treadle: {}{}\n", needs_break ? "\n" : "", label, message));
  is_mid_line = is_mid_line && !needs_break;
  show_status();
}

}  // namespace

void set_up_console(bool quiet) {
  is_quiet = quiet;
  status_is_enabled = !quiet && platform::is_terminal(Stream::errors) &&
                      platform::environment_variable("TERM") != "dumb";
}

void print(std::string_view text) {
  if (text.empty()) return;
  hide_status();
  const int error_number = platform::write_all(Stream::output, text);
  if (error_number == EPIPE) throw OutputClosed();
  if (error_number != 0) platform::fail_on_file("standard output", "write", error_number);
  is_mid_line = text.back() != '\n' && platform::is_terminal(Stream::output);
  show_status();
}

void report(LogLevel level, std::string_view message) {
  if (!is_quiet) write_message(level == LogLevel::warning ? "warning: " : "", message);
}

void report_error(std::string_view message) {
  write_message("error: ", message);
}

bool has_status_line() {
  return status_is_enabled;
}

void set_status_line(std::string text) {
  if (!status_is_enabled) return;
  status = std::move(text);
  if (status.empty()) hide_status();
  show_status();
}

void abandon_console() {
  hide_status();
}

}  // namespace treadle::cli
