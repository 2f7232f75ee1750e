#pragma once

#include "core/gpu/queue.h"

namespace treadle::gpu {

// A word that kernels set when they meet a bad value. It is the queue's first counter, so it costs
// nothing to make. Call `rang` before any other kernel uses the counters.
class Alarm {
 public:
  explicit Alarm(Queue& queue) : queue_(queue) {}

  uint32_t* word() const { return queue_.counters(); }

  // Waits for the stream, and clears the word.
  bool rang() const {
    uint32_t value = 0;
    queue_.download(&value, word(), sizeof value);
    if (value != 0) queue_.zero(word(), sizeof value);
    return value != 0;
  }

 private:
  Queue& queue_;
};

}  // namespace treadle::gpu
