#pragma once

#include <cstdint>

#include "treadle/options.h"

namespace treadle {

// While it lasts, a monitor watches what its thread downloads and loads: the model, and with it any
// tokenizer, adapter or draft model. The static functions do nothing where there is no watch, and
// else throw CancelledError once the monitor says so.
class LoadWatch {
 public:
  explicit LoadWatch(const Monitor& monitor);
  LoadWatch(const LoadWatch&) = delete;
  LoadWatch& operator=(const LoadWatch&) = delete;
  ~LoadWatch();

  static void poll();

  // Progress counts the elements of the first checkpoint alone, so that it never goes back.
  static void expect(int64_t elements);
  static void count(int64_t elements);
  // Counts the rest, since a checkpoint may have tensors that aren't used.
  static void finish();

 private:
  const Monitor& monitor_;
  LoadWatch* outer_;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

}  // namespace treadle
