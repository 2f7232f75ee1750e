#include "progress_bar.h"

#include <fmt/format.h>

#include <algorithm>

#include "console.h"
#include "core/platform/standard_streams.h"

namespace treadle::cli {
namespace {

constexpr int bar_width = 20;
constexpr auto drawing_interval = std::chrono::milliseconds(100);

// At most `width` bytes, cut between characters, with control characters replaced. No character is
// wider on a terminal than it is long in UTF-8.
std::string fit(std::string text, size_t width) {
  while (width > 0 && width < text.size() && (text[width] & 0xC0) == 0x80) --width;
  text.resize(std::min(width, text.size()));
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' '; }, '?');
  return text;
}

}  // namespace

std::string clock_time(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {
  draw("...");
}

ProgressBar::~ProgressBar() {
  set_status_line("");
}

void ProgressBar::update(std::optional<double> share, std::string_view amount) {
  const Clock::time_point now = Clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + drawing_interval;
  const double elapsed = std::chrono::duration<double>(now - start_).count();
  if (!share) return draw(fmt::format("{} in {}", amount, clock_time(elapsed)));

  const double done = std::clamp(*share, 0.0, 1.0);
  const bool can_estimate = elapsed >= 1 && done > 0;
  draw(fmt::format("[{:<{}}] {:3}% {}{}", std::string(static_cast<size_t>(done * bar_width), '#'),
                   bar_width, static_cast<int>(done * 100), amount,
                   can_estimate ? ", " + clock_time(elapsed * (1 - done) / done) + " left" : ""));
}

// A line that wrapped could not be erased, so the label gives way, and the last column stays free.
void ProgressBar::draw(std::string_view figures) const {
  const size_t width = platform::terminal_columns(platform::Stream::errors) - 1;
  const std::string end = fit(fmt::format(" {}", figures), width);
  set_status_line(fit(label_, width - end.size()) + end);
}

}  // namespace treadle::cli
