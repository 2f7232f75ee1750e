// Splits a packed product into tasks. Each multiplies a block of rows by a few panels, and applies
// the epilogue while the sums are still in cache.

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/packed_layout.h"
#include "backends/cpu/vector/epilogue.h"
#include "backends/cpu/vector/quantize.h"
#include "core/storage.h"

namespace treadle::cpu {
namespace {

constexpr int64_t task_panels = 4;  // even, so that a gate's panel stays with its partner
constexpr int64_t task_columns = task_panels * panel_width;
constexpr int64_t max_block_rows = 180;
// A block of input rows stays in the second-level cache while the weights stream past it.
constexpr int64_t max_block_bytes = int64_t{192} << 10;

// Points `product` at the quantized input, and returns the memory that holds it.
std::shared_ptr<Storage> quantize_input(InputRows input, const PackedLayout& layout,
                                        bool signed_bytes, Product& product) {
  // An odd number of cache lines, so that rows fall into different cache sets.
  const int64_t row_bytes = layout.depth / layout.format->step_inputs * 8;
  const int64_t stride = (divide_up(row_bytes, line_bytes) | 1) * line_bytes;
  const auto block_bytes = static_cast<int64_t>(layout.blocks * sizeof(ActivationBlock));
  auto memory = Storage::allocate(input.rows * (stride + block_bytes + 4));
  std::byte* bytes = memory->data();
  auto* blocks = reinterpret_cast<ActivationBlock*>(bytes + input.rows * stride);
  auto* offsets = reinterpret_cast<float*>(blocks + input.rows * layout.blocks);
  for_rows(input.rows, input.columns, [&](int64_t row) {
    offsets[row] = quantize_row(input[row], input.columns, layout, signed_bytes,
                                bytes + row * stride, blocks + row * layout.blocks);
  });
  product.inputs = bytes;
  product.input_stride = stride;
  product.blocks = blocks;
  product.blocks_per_row = layout.blocks;
  product.row_offsets = offsets;
  return memory;
}

const ProductKernel& kernel_for(WeightType type, const ProductKernels& kernels) {
  constexpr std::array members{&ProductKernels::float32,  &ProductKernels::float16,
                               &ProductKernels::bfloat16, &ProductKernels::int16,
                               &ProductKernels::int8,     &ProductKernels::int4};
  return kernels.*members[static_cast<size_t>(type)];
}

int64_t rows_per_block(int64_t rows, int64_t row_bytes, int64_t tile_rows) {
  const int64_t most = std::clamp(max_block_bytes / row_bytes, 4 * tile_rows, max_block_rows);
  return std::min(round_up(divide_up(rows, divide_up(rows, most)), tile_rows), max_block_rows);
}

}  // namespace

void CpuBackend::linear(const LinearArgs& args) const {
  const int64_t rows = args.input.rows;
  if (rows == 0) return;
  const PackedLayout layout(*args.weight);
  const ProductKernels& kernels = *active_isa().products;
  Product whole{.depth = layout.depth,
                .inputs = reinterpret_cast<const std::byte*>(args.input.data),
                .input_stride = args.input.stride * 4,
                .panel_bytes = layout.panel_bytes,
                .sum_stride = task_columns};
  const auto quantized = layout.quantized()
                             ? quantize_input(args.input, layout, kernels.signed_activations, whole)
                             : nullptr;
  const ProductKernel& kernel = kernel_for(layout.type, kernels);
  const int64_t row_bytes = quantized ? whole.input_stride : layout.depth * 4;
  const int64_t block_rows = rows_per_block(rows, row_bytes, kernel.tile_rows);
  const int64_t column_tasks = divide_up(layout.panel_count, task_panels);

  parallel_for(divide_up(rows, block_rows) * column_tasks, [&](int64_t task) {
    const int64_t row = task / column_tasks * block_rows;
    const int64_t panel = task % column_tasks * task_panels;
    alignas(64) float sums[max_block_rows * task_columns];
    Product part = whole;
    part.rows = std::min(block_rows, rows - row);
    part.inputs += row * whole.input_stride;
    part.panels = layout.panel(panel);
    part.panel_count = std::min(task_panels, layout.panel_count - panel);
    part.sums = sums;
    if (quantized) {
      part.blocks += row * layout.blocks;
      part.row_offsets += row;
    }
    kernel.multiply(part);
    apply_epilogue(args, {sums, part.rows, part.panel_count * panel_width, task_columns}, row,
                   panel * panel_width);
  });
}

}  // namespace treadle::cpu
