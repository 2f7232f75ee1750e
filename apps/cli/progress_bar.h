#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace treadle::cli {

// "1:05", or "2:01:05" from an hour on.
std::string clock_time(double seconds);

// Fills the console's status line while it lives.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // `share` runs from 0 to 1, where the total is known. `amount` is the work done: "12 lines".
  void update(std::optional<double> share, std::string_view amount);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::string_view figures) const;

  std::string label_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_drawing_ = start_;
};

}  // namespace treadle::cli
