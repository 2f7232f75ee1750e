#pragma once

// What the product kernels share with their launch code.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/products/products.h"
#include "core/arithmetic.h"
#include "core/rows.h"
#include "treadle/dtype.h"

namespace treadle::gpu::products {

// A cell is what a lane loads at once: this many consecutive inputs of one row.
inline constexpr int cell_inputs = 8;
// What a warp multiplies in one pass on the tensor cores.
inline constexpr int depth_multiple = 64;
// Rows of zeros after a weight, so that no patch needs to check its outputs before it loads.
inline constexpr int spare_rows = 32;
inline constexpr int max_threads = 512;

constexpr bool is_quantized(WeightType type) {
  return type >= WeightType::int16;
}

constexpr int bits_of(WeightType type) {
  if (type == WeightType::float32) return 32;
  if (type == WeightType::int8) return 8;
  return type == WeightType::int4 ? 4 : 16;
}

// The inputs that share a scale.
constexpr int block_inputs(WeightType type) {
  return type == WeightType::int4 ? 32 : 128;
}
static_assert(block_inputs(WeightType::int4) == cpu::int4_format.block_inputs &&
              block_inputs(WeightType::int8) == cpu::int8_format.block_inputs &&
              block_inputs(WeightType::int16) == cpu::int16_format.block_inputs);

// A packed weight on a GPU has a row for each output, and a gated one has the gate's rows first. A
// row of integers is the CPU's words, and then a bfloat16 scale for each block. The means and
// spreads of cpu/packed_layout.h follow the spare rows.
struct WeightRows {
  std::byte* data = nullptr;
  float* means = nullptr;
  float* spreads = nullptr;
  int32_t stride = 0;  // in bytes, a multiple of 32
  int32_t inputs = 0;
  int32_t depth = 0;  // the inputs, padded with zeros to `depth_multiple`
  WeightType type = WeightType::float32;

  constexpr std::byte* operator[](int64_t row) const { return data + row * stride; }
};

constexpr int32_t scales_offset(WeightType type, int32_t depth) {
  return depth / cell_inputs * bits_of(type);
}

// A row's products are factor × (the products of the converted row) + offset.
struct alignas(8) RowTerms {
  float factor = 1;
  float offset = 0;
};

// What turns sums into the output of LinearArgs.
struct Epilogue {
  const RowTerms* row_terms = nullptr;  // may be null
  const float* bias = nullptr;
  InputRows residual;
  OutputRows output;
  Activation activation = Activation::none;
  bool gated = false;
};

// Lays a run of the CPU's panels out as rows, in memory that was zeroed.
struct RepackArgs {
  static constexpr const char* kernel = "repack_weight";
  const std::byte* panels = nullptr;
  int64_t panel_bytes = 0;
  int64_t first_panel = 0;
  int64_t panel_count = 0;
  int64_t words = 0;  // that hold an output's weights
  int64_t outputs = 0;
  bool gated = false;
  WeightRows weight;
};

// The kernels of these three give each row to a block.
struct EmbeddingArgs {
  static constexpr const char* kernel = "embedding";
  WeightRows weight;
  const int32_t* ids = nullptr;  // null for the rows in order
  float scale = 1;
  OutputRows output;
};

// Rows of `depth` float16s, which times their factors are the levels times their scales.
struct UnpackArgs {
  static constexpr const char* kernel = "unpack_weight";
  WeightRows weight;
  int64_t rows = 0;
  void* output = nullptr;
  float* factors = nullptr;
};

// Rows of `depth` elements, of the variant's DType, to multiply a weight's levels. Converting to
// float32 only copies, and writes no terms.
struct ConvertArgs {
  static constexpr const char* kernel = "convert_input";
  InputRows input;
  bool aligned = false;  // whether the input is whole cells, at multiples of 16 bytes
  WeightRows weight;
  void* output = nullptr;
  RowTerms* terms = nullptr;
};

inline constexpr int finish_items = 4;  // for each thread

// The sums may be the output.
struct FinishArgs {
  static constexpr const char* kernel = "finish_linear";
  InputRows sums;
  const float* column_factors = nullptr;  // may be null
  Epilogue epilogue;
};

// In these a block computes a patch of the output, and its warps share the depth. The first two
// multiply in float32. The last two take a converted input.
enum class Method : uint8_t { one_row, four_rows, converting_tile, one_tile, four_tiles };

constexpr int patch_rows(Method method) {
  if (method == Method::one_row) return 1;
  if (method == Method::four_rows) return 4;
  return method == Method::four_tiles ? 32 : 16;
}

// The weight's rows in a patch. Of a gated weight, half are the gate's.
constexpr int patch_width(Method method, WeightType type) {
  if (method >= Method::converting_tile) return patch_rows(method);
  return is_quantized(type) ? 8 : 4;
}

constexpr int max_patch_threads(Method method) {
  return method == Method::four_tiles ? 256 : max_threads;
}

// How many of the largest blocks a multiprocessor's registers are to hold.
constexpr int resident_blocks(Method method, WeightType type) {
  const bool light = type == WeightType::float16 || type == WeightType::bfloat16;
  return method == Method::one_row && light ? 2 : 1;
}

constexpr int patch_variant(Method method, WeightType type) {
  return static_cast<int>(method) * 8 + static_cast<int>(type);
}

// The grid's x counts groups of rows, so that blocks that share weights run together. Its y and z
// count the patches of a group. Each warp has a float of dynamic shared memory for each sum.
struct PatchArgs {
  static constexpr const char* kernel = "linear";
  const void* input = nullptr;  // whole cells, or for tiles whole passes, at multiples of 16 bytes
  int64_t input_stride = 0;
  int32_t last_row = 0;
  uint32_t patches = 0;
  int64_t patch_bytes = 0;    // from a patch's weights to the next one's
  int64_t partner_bytes = 0;  // that lie between the two halves of a patch's weights
  WeightRows weight;
  Epilogue epilogue;
};

inline constexpr int max_batch_axes = 8;

struct BatchAxis {
  int64_t size = 1;
  int64_t left_stride = 0;
  int64_t right_stride = 0;
};

// A left operand by rows, or a right one by columns.
struct Lines {
  const void* data = nullptr;
  int64_t stride = 0;
  int64_t depth_stride = 1;
};

inline constexpr int matmul_threads = 256;

// The side of the square of outputs that a block computes.
constexpr int matmul_side(DType dtype) {
  return size_of(dtype) == 2 ? 128 : 64;
}

constexpr int matmul_variant(DType dtype, bool by_dots = false) {
  return 2 * static_cast<int>(dtype) + (by_dots ? 1 : 0);
}

// output = left × right + bias + addend. The outputs of a batch follow each other. 16-bit operands
// give float32, have no batch, and have contiguous lines like those of WeightRows.
struct MatmulArgs {
  static constexpr const char* kernel = "matmul";
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Lines left;
  Lines right;
  const void* bias = nullptr;
  const void* addend = nullptr;  // may be the output
  int64_t addend_stride = 0;
  void* output = nullptr;
  int64_t output_stride = 0;
  int64_t batches = 1;
  BatchAxis axes[max_batch_axes] = {};  // the innermost first
  int32_t axis_count = 0;
  int32_t dot_lanes = 1;  // by dots, the lanes that share an output: a power of two
};

}  // namespace treadle::gpu::products
