#pragma once

// The packed weight formats, and the micro-kernels that multiply them. Files that are compiled for
// an instruction set include this, so it defines no function: the linker could pick their copy of
// it for a CPU that lacks the instructions.

#include <cstddef>
#include <cstdint>

namespace treadle::cpu {

// Weights are cut into panels of 16 outputs, so that one load feeds 16 sums.
//
// A float32 panel is [input][16].
//
// An int8 panel is a run of blocks of 128 inputs, the last maybe shorter, in multiples of 4. A
// block is 16 header words and then [input / 4][16][4] weights. A header has the output's scale, as
// a bfloat16, in its high half, and the sum of its weights, as an int16, in its low half. No two
// weights at inputs 2i and 2i + 1 add up to more than ±128, so their products with any two unsigned
// bytes add up within 16 bits, and `vpmaddubsw` never saturates.
inline constexpr int64_t panel_width = 16;
inline constexpr int64_t int8_block_inputs = 128;
inline constexpr int64_t int8_group_inputs = 4;
inline constexpr int64_t int8_header_bytes = 64;
inline constexpr int int8_max_weight = 127;
inline constexpr int int8_max_pair_sum = 128;

// Within a block of a row, activation = scale × (byte − zero point).
struct ActivationBlock {
  float scale;
  int32_t minus_zero_point;  // an int16 in the low half; the high half is zero
};

// sums[row][panel × 16 + i] = the product of an input row with output i of a panel.
struct Product {
  int64_t rows;
  int64_t depth;  // inputs; for int8, rounded up to a multiple of 4
  const std::byte* inputs;
  int64_t input_stride;  // in bytes
  const std::byte* panels;
  int64_t panel_count;
  int64_t panel_bytes;
  float* sums;
  int64_t sum_stride;
  // For int8 alone.
  const ActivationBlock* blocks;
  int64_t blocks_per_row;
  const float* row_offsets;  // where each row's sums start
};

struct ProductKernels {
  void (*float32)(const Product&);
  void (*int8)(const Product&);
  int64_t int8_tile_rows;
  // The int8 kernel multiplies signed bytes, so bytes and zero points are both lowered by 128.
  bool signed_activations;
};

inline constexpr int64_t float32_tile_rows = 6;

extern const ProductKernels portable_products;
extern const ProductKernels avx2_products;
extern const ProductKernels avx512_products;
extern const ProductKernels avx512_vnni_products;
extern const ProductKernels neon_dot_products;

}  // namespace treadle::cpu
