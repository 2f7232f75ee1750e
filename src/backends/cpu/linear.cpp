// Splits a packed product into tasks. Each multiplies rows by a few panels, a tile at a time, and
// applies the epilogue while the tile's sums are still in the first-level cache.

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
constexpr int64_t max_tile_rows = 32;
// A block of input rows, a task's panels and the next task's should fit the second-level cache. But
// long rows do better to spill from it than to read the weights again for a handful of rows.
constexpr int64_t max_block_bytes = int64_t{192} << 10;
constexpr int64_t max_task_bytes = int64_t{72} << 10;
constexpr int64_t min_block_rows = 96;
constexpr int64_t max_block_rows = 192;
// Up to this many rows, a product is as fast as its weights can be read.
constexpr int64_t max_streaming_rows = 2;
constexpr int64_t stream_prefetch_bytes = 384;

// Points `product` at the quantized input, and returns the memory that holds it.
std::shared_ptr<Storage> quantize_input(InputRows input, const PackedLayout& layout,
                                        bool signed_bytes, Product& product) {
  // A step's other weights have pushed these out of the cache, and every thread waits for them.
  for (int64_t index = 0; index < layout.depth; index += line_bytes / 4) {
    __builtin_prefetch(layout.means() + index);
    __builtin_prefetch(layout.spreads() + index);
  }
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

class Multiplier {
 public:
  explicit Multiplier(const LinearArgs& args)
      : args_(args),
        layout_(args.weight),
        kernel_(kernel_for(layout_.type, *active_isa().products)),
        parts_(args.weight.gated ? 2 : 1),
        whole_{.rows = args.input.rows,
               .depth = layout_.depth,
               .inputs = reinterpret_cast<const std::byte*>(args.input.data),
               .input_stride = args.input.stride * 4,
               .panel_bytes = layout_.panel_bytes,
               .sum_stride = task_columns} {
    if (!layout_.quantized()) return;
    quantized_ =
        quantize_input(args.input, layout_, active_isa().products->signed_activations, whole_);
  }

  // A core reads memory fastest as a few long streams. So each thread gets a share of the outputs,
  // and a task takes one panel from each quarter of a share.
  void stream() const {
    const int64_t groups = layout_.panel_count / parts_;
    const int64_t shares = std::min<int64_t>(thread_count(), divide_up(groups, task_panels));
    const int64_t length = divide_up(groups, shares * task_panels);
    parallel_for(shares * length, [&](int64_t task) {
      const int64_t share = task / length;
      const int64_t first = groups * share / shares + task % length;
      const int64_t count = divide_up(groups * (share + 1) / shares - first, length);
      stream_task(first, count, length);
    });
  }

  void multiply_blocks() const {
    const int64_t row_bytes = quantized_ ? whole_.input_stride : layout_.depth * 4;
    const int64_t most_rows =
        std::clamp(max_block_bytes / row_bytes, min_block_rows, max_block_rows);
    const int64_t tiles = divide_up(whole_.rows, kernel_.tile_rows);
    const int64_t blocks = divide_up(tiles, most_rows / kernel_.tile_rows);
    int64_t panels = task_panels;
    const int64_t least_panels = std::max(parts_, kernel_.tile_panels);
    while (panels > least_panels && panels * layout_.panel_bytes > max_task_bytes) panels /= 2;
    const int64_t column_tasks = divide_up(layout_.panel_count, panels);
    parallel_for(blocks * column_tasks, [&](int64_t task) {
      const int64_t block = task / column_tasks;
      const int64_t begin = tiles * block / blocks * kernel_.tile_rows;
      const int64_t end = std::min(tiles * (block + 1) / blocks * kernel_.tile_rows, whole_.rows);
      block_task(begin, end, task % column_tasks * panels, panels);
    });
  }

 private:
  // A group is a panel, or a gate's panel and its partner.
  void stream_task(int64_t first_group, int64_t count, int64_t groups_apart) const {
    alignas(64) float sums[max_streaming_rows][2 * task_columns];
    Product part = whole_;
    part.panel_count = count;
    part.panel_bytes *= groups_apart * parts_;
    part.sum_stride = 2 * task_columns;
    part.prefetch_distance = stream_prefetch_bytes;
    part.prefetch_step = line_bytes;
    for (int64_t half = 0; half < parts_; ++half) {
      part.panels = layout_.panel(first_group * parts_ + half);
      part.sums = sums[0] + half * task_columns;
      kernel_.multiply(part);
    }
    for (int64_t index = 0; index < count; ++index) {
      const TileSums group{
          .values = {sums[0] + index * panel_width, part.rows, panel_width, part.sum_stride},
          .partner_offset = task_columns,
          .first_column = (first_group + index * groups_apart) * panel_width};
      apply_epilogue(args_, group);
    }
  }

  // Between them, the tiles prefetch the next task's panels. A lone tile stays one panel ahead.
  void block_task(int64_t begin, int64_t end, int64_t panel, int64_t panels) const {
    alignas(64) float sums[max_tile_rows * task_columns];
    Product part = whole_;
    part.panels = layout_.panel(panel);
    part.panel_count = std::min(panels, layout_.panel_count - panel);
    part.sums = sums;
    TileSums tile{.values = {sums, 0, part.panel_count * panel_width / parts_, task_columns},
                  .partner_offset = panel_width,
                  .first_column = panel * panel_width / parts_};
    const int64_t tiles = divide_up(end - begin, kernel_.tile_rows);
    part.prefetch_step = divide_up(line_bytes, tiles);
    part.prefetch_distance = layout_.panel_bytes * (tiles == 1 ? 1 : panels);
    const int64_t prefetch_share = layout_.panel_bytes / tiles;
    for (int64_t row = begin; row < end; row += part.rows) {
      tile.first_row = row;
      tile.values.rows = part.rows = next_tile_rows(end - row);
      part.inputs = whole_.inputs + row * whole_.input_stride;
      if (quantized_) {
        part.blocks = whole_.blocks + row * layout_.blocks;
        part.row_offsets = whole_.row_offsets + row;
      }
      prefetch_epilogue(args_, tile);
      kernel_.multiply(part);
      apply_epilogue(args_, tile);
      part.prefetch_distance += prefetch_share;
    }
  }

  // Two register tiles of middling height are faster than a full one and a low one.
  int64_t next_tile_rows(int64_t left) const {
    if (left <= kernel_.tile_rows) return left;
    return left < 2 * kernel_.tile_rows && kernel_.tile_rows < 16 ? (left + 1) / 2
                                                                  : kernel_.tile_rows;
  }

  const LinearArgs& args_;
  PackedLayout layout_;
  const ProductKernel& kernel_;
  int64_t parts_;
  Product whole_;
  std::shared_ptr<Storage> quantized_;
};

}  // namespace

void CpuBackend::linear(const LinearArgs& args) const {
  if (args.input.rows == 0) return;
  const Multiplier multiplier(args);
  if (args.input.rows <= max_streaming_rows) return multiplier.stream();
  multiplier.multiply_blocks();
}

}  // namespace treadle::cpu
