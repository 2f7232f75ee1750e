#include "signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "arguments.h"
#include "console.h"

namespace treadle::cli {
namespace {

std::atomic<int> delays = 0;
std::atomic<bool> was_interrupted = false;

[[noreturn]] void exit_interrupted() {
  abandon_console();
  std::_Exit(static_cast<int>(ExitStatus::interrupted));
}

// A second Ctrl-C is never delayed.
void on_interrupt(int /*signal*/) {
  if (was_interrupted.exchange(true) || delays == 0) exit_interrupted();
}

// Unlike SIG_IGN, a handler is not passed on to other programs.
void do_nothing(int /*signal*/) {}

}  // namespace

void handle_signals() {
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGPIPE, do_nothing);
  std::signal(SIGXFSZ, do_nothing);
}

bool is_interrupted() {
  return was_interrupted;
}

Uninterrupted::Uninterrupted() {
  ++delays;
}

Uninterrupted::~Uninterrupted() {
  if (--delays == 0 && was_interrupted) exit_interrupted();
}

}  // namespace treadle::cli
