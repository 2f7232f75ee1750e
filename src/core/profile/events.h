#pragma once

// How the library tells a running Profiler what it does. Names must be string literals.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle::profile {

using Clock = std::chrono::steady_clock;

// The one stage that the table keeps apart from running.
inline constexpr std::string_view loading = "load";

// The number of the recording under way, or 0.
extern std::atomic<uint64_t> active_recording;

inline bool is_recording() {
  return active_recording.load(std::memory_order_relaxed) != 0;
}

// What an op has to do, where that is known.
struct Work {
  Shape weight;            // the table has a line for each
  int64_t operations = 0;  // a multiply and an add are two
  int64_t bytes = 0;       // of weights or cache, each counted once
};

struct Event {
  std::string_view name;
  Clock::time_point begin;
  Clock::time_point end;
  Shape input;
  Shape output;
  Work work;
};

void record_op(const Event& event);

// Names what its thread does while it lives. The table lists ops under their outermost stage.
class Stage {
 public:
  explicit Stage(std::string_view name) : name_(name) {
    if (is_recording()) open();
  }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() {
    if (recording_ != 0) close();
  }

 private:
  void open();
  void close();

  std::string_view name_;
  Clock::time_point begin_;
  uint64_t recording_ = 0;
  bool outermost_ = false;
};

}  // namespace treadle::profile
