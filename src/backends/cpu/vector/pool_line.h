#pragma once

// Pooling along the last spatial axis, with channels in the lanes of vectors.

#include <cstdint>
#include <span>

namespace treadle::cpu {

// The taps of a window that fall within one axis of the input.
struct PoolReach {
  int64_t first = 0;  // position
  int64_t count = 0;
  float divisor = 0;  // this axis's factor of an average's
};

struct PoolLine {
  // The first position of each line of the input that the windows touch.
  std::span<const int64_t> lines;
  float divisor = 1;  // the other axes' factors
  std::span<const PoolReach> windows;
  int64_t dilation = 1;
  int64_t channels = 0;
};

// `input` is a whole sample, and the others are the line's own.
void pool_maximum(const PoolLine& line, const float* input, float* output, int32_t* positions);
void pool_average(const PoolLine& line, const float* input, float* output);
// Adds to `input`.
void spread_average(const PoolLine& line, const float* output, float* input);

}  // namespace treadle::cpu
