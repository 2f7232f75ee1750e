#pragma once

#include <cstdint>

#include "treadle/dtype.h"

namespace treadle::gpu {

// A thread makes the elements of one block of four words.
struct DrawRandom {
  static constexpr const char* kernel = "draw_random";
  const uint64_t* state = nullptr;
  void* result = nullptr;
  DType dtype = DType::float32;  // fractions, or coins for bools, or integers for int64
  int64_t count = 0;
  int64_t low = 0;
  uint64_t range = 0;  // or the coins' threshold

  constexpr int elements_per_block() const {
    return dtype == DType::int64 ? 1 : dtype == DType::float64 ? 2 : 4;
  }
};

}  // namespace treadle::gpu
