#pragma once

// The packed weight formats, and the micro-kernels that multiply them. Converted models store these
// bytes, so a change to a format needs a new format version.
//
// Files that are compiled for an instruction set include this, so it defines no function: the
// linker could pick their copy of it for a CPU that lacks the instructions.

#include <cstddef>
#include <cstdint>

namespace treadle::cpu {

// Weights are cut into panels of 16 outputs, so that one load feeds 16 sums. A floating-point panel
// is [input][16].
inline constexpr int64_t panel_width = 16;

// An integer panel is a run of blocks, the last maybe shorter. A block is a line of headers and
// then its steps, and a line is a 32-bit word for each of the 16 outputs. A header has the output's
// scale, as a bfloat16, in its high half, and the sum of its weights, modulo 2^16, in its low half.
inline constexpr int64_t line_bytes = 64;

struct IntegerFormat {
  int64_t block_inputs;
  int64_t step_inputs;  // their activations take 8 bytes
  int64_t step_lines;
};

// A word holds two consecutive weights. Weights and activations stay within ±4095, so that a
// block's sum fits 32 bits.
inline constexpr IntegerFormat int16_format{128, 4, 2};
inline constexpr int int16_max_level = 4095;

// A word holds four consecutive weights, within ±127. Among a step's inputs 0, 1, 4 and 5, and
// among its inputs 2, 3, 6 and 7, neither the positive nor the negative weights add up to more than
// 128. So their products with any unsigned bytes add up within 16 bits: `vpmaddubsw` never
// saturates, and two of its results are added before they are widened.
inline constexpr IntegerFormat int8_format{128, 8, 2};
inline constexpr int int8_max_quad_sum = 128;

// A step is one line, whose low and high nibbles stand for the two lines of an int8 step. A nibble
// picks a level. Levels lie closer where weights are common, and any four keep int8's limit.
inline constexpr IntegerFormat int4_format{32, 8, 1};
alignas(16) inline constexpr int8_t int4_levels[16] = {-32, -25, -20, -16, -12, -9, -6, -3,
                                                       0,   3,   6,   9,   13,  17, 22, 28};

// Within a block of a row, activation = scale × (level − zero point). int16 has no zero point.
struct ActivationBlock {
  float scale;
  int32_t minus_zero_point;  // an int16 in the low half; the high half is zero
};

// sums[row][panel × 16 + i] = the product of an input row with output i of a panel.
struct Product {
  int64_t rows;
  int64_t depth;  // inputs; for integers, rounded up to whole steps
  const std::byte* inputs;
  int64_t input_stride;  // in bytes
  const std::byte* panels;
  int64_t panel_count;
  int64_t panel_bytes;  // from one panel to the next
  float* sums;
  int64_t sum_stride;
  // For integers alone.
  const ActivationBlock* blocks;
  int64_t blocks_per_row;
  const float* row_offsets;  // where each row's sums start
  // While it reads a panel, the kernel prefetches from this far past the panel's start, and moves
  // on by `prefetch_step` bytes for each line that it reads.
  int64_t prefetch_distance;
  int64_t prefetch_step;
};

struct ProductKernel {
  void (*multiply)(const Product&);
  // It is fastest on multiples of these.
  int64_t tile_rows;
  int64_t tile_panels;
};

struct ProductKernels {
  ProductKernel float32;
  ProductKernel float16;
  ProductKernel bfloat16;
  ProductKernel int16;
  ProductKernel int8;
  ProductKernel int4;
  // The int8 and int4 kernels multiply signed bytes, so levels and zero points are lowered by 128.
  bool signed_activations;
};

extern const ProductKernels portable_products;
extern const ProductKernels avx2_products;
extern const ProductKernels avx_vnni_products;
extern const ProductKernels avx512_products;
extern const ProductKernels avx512_vnni_products;
extern const ProductKernels amx_products;
extern const ProductKernels neon_dot_products;
extern const ProductKernels neon_i8mm_products;

}  // namespace treadle::cpu
