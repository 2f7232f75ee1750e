#pragma once

#include "backends/field_formulas.h"

namespace treadle::gpu::fields {

using namespace treadle::fields;

inline constexpr const char* generated_name = "treadle_field";

// Of the generated kernel. A block takes a tile of as many samples as it has threads, and then the
// tile that is one grid further on. The encoding's parameters and their gradients are aligned to 16
// bytes, and the latter start as zeros.
struct FusedArgs {
  PassArgs pass;
  // The matrices in float16, and then each of them transposed.
  const uint16_t* weights = nullptr;
  // For each block: the matrices' gradients, if wanted, and then its loss, at the last even place.
  float* sums = nullptr;
  int64_t sum_stride = 0;

  // Integer sums don't depend on their order. So to be deterministic, a first launch finds the
  // bits of the largest term, and a second adds the terms up in fixed point.
  uint32_t* largest = nullptr;
  uint64_t* fixed_sums = nullptr;  // null in the first
};

// The halves in a row of shared memory. The padding keeps a tile's rows in different banks.
constexpr int hidden_stride(int encoded_width, int width) {
  return (encoded_width > width ? encoded_width : width) + 8;
}
// These rows hold the outputs as floats, and later their gradients as halves.
constexpr int output_stride(int padded_outputs) {
  return 2 * padded_outputs + 8;
}

// Sums of `count` samples' terms, 16 for each, stay below 2⁶² when multiplied by 2 to this power.
constexpr int fixed_point_shift(uint32_t largest_bits, int64_t count) {
  int shift = 62 - 4 - (static_cast<int>(largest_bits >> 23) - 126);
  for (int64_t covered = 1; covered < count; covered *= 2) --shift;
  return shift;
}

inline constexpr uint32_t infinity_bits = 0x7F800000;

// A thread for each weight of the first matrix, the square ones and the last.
struct HalveWeights {
  static constexpr const char* kernel = "field_halve_weights";
  const float* parameters = nullptr;
  uint16_t* weights = nullptr;
  int64_t count = 0;
  int64_t encoded_width = 0;
  int64_t width = 0;  // the first matrix's rows
  int64_t padded_outputs = 0;
};

// Adds up the blocks' sums in their order: a thread for each weight, and one for the loss.
struct MergeSums {
  static constexpr const char* kernel = "field_merge_sums";
  const float* sums = nullptr;
  int64_t stride = 0;
  int64_t blocks = 0;
  int64_t weight_count = 0;
  float* gradients = nullptr;
  float* loss = nullptr;  // or null
};

struct FromFixedPoint {
  static constexpr const char* kernel = "field_from_fixed_point";
  const uint64_t* sums = nullptr;
  const uint32_t* largest = nullptr;
  int64_t samples = 0;
  int64_t count = 0;
  float* gradients = nullptr;
};

}  // namespace treadle::gpu::fields
