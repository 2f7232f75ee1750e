// Puts packed weights on a GPU, and reads their rows.

#include "backends/gpu/products/weights.h"

#include <algorithm>

#include "backends/cpu/packed_layout.h"
#include "backends/gpu/gpu_backend.h"
#include "core/errors.h"
#include "core/storage.h"

namespace treadle::gpu {
namespace products {
namespace {

// Kernels count the bytes of a patch in 32 bits.
constexpr int64_t max_inputs = int64_t{1} << 24;
constexpr int64_t upload_bytes = int64_t{8} << 20;
constexpr int64_t slice_bytes = int64_t{32} << 20;
constexpr int64_t max_slice_rows = 8192;
constexpr int64_t max_row_blocks = int64_t{1} << 20;
static_assert(cpu::mixed_inputs == cell_inputs * cell_inputs);

int32_t depth_of(const PackedView& weight) {
  return static_cast<int32_t>(round_up(weight.inputs, depth_multiple));
}

int64_t row_bytes(const PackedView& weight) {
  const int64_t scales =
      is_quantized(weight.type) ? divide_up(weight.inputs, block_inputs(weight.type)) : 0;
  return round_up(scales_offset(weight.type, depth_of(weight)) + 2 * scales, 32);
}

int64_t matrix_bytes(const PackedView& weight) {
  return (weight.stacked_outputs() + spare_rows) * row_bytes(weight);
}

// A few panels at a time, so that the device never holds the weight twice.
void upload_panels(Queue& queue, const PackedWeight& source, const WeightRows& target) {
  const cpu::PackedLayout layout(source.view());
  const int64_t batch = std::min(divide_up(upload_bytes, layout.panel_bytes), layout.panel_count);
  auto* panels = queue.scratch<std::byte>(batch * layout.panel_bytes);
  const int64_t words = divide_up(layout.depth * bits_of(source.type), 32);
  for (int64_t first = 0; first < layout.panel_count; first += batch) {
    const int64_t count = std::min(batch, layout.panel_count - first);
    queue.upload(panels, layout.panel(first), count * layout.panel_bytes);
    source.data.storage()->done_reading(layout.panel(first), count * layout.panel_bytes);
    const int64_t blocks = std::min<int64_t>(divide_up(count * words * cpu::panel_width, 1024),
                                             queue.facts().multiprocessors * 8);
    queue.launch(RepackArgs{.panels = panels,
                            .panel_bytes = layout.panel_bytes,
                            .first_panel = first,
                            .panel_count = count,
                            .words = words,
                            .outputs = source.outputs,
                            .gated = source.gated,
                            .weight = target},
                 {.blocks = {blocks}});
  }
  if (!layout.quantized()) return;
  queue.upload(target.means, layout.means(), source.inputs * 4);
  queue.upload(target.spreads, layout.spreads(), source.inputs * 4);
}

}  // namespace

WeightRows rows_of(const PackedView& weight) {
  WeightRows rows{.data = weight.data,
                  .stride = static_cast<int32_t>(row_bytes(weight)),
                  .inputs = static_cast<int32_t>(weight.inputs),
                  .depth = depth_of(weight),
                  .type = weight.type};
  if (!is_quantized(weight.type)) return rows;
  rows.means = reinterpret_cast<float*>(weight.data + matrix_bytes(weight));
  rows.spreads = rows.means + rows.depth;
  return rows;
}

WeightRows rows_from(WeightRows weight, int64_t first) {
  weight.data = weight[first];
  return weight;
}

int64_t slice_rows_for(const WeightRows& weight, DType dtype) {
  const int64_t rows = slice_bytes / (weight.depth * size_of(dtype));
  return std::clamp<int64_t>(rows / 128 * 128, 128, max_slice_rows);
}

Launch block_per_row(const Queue& queue, int64_t rows, const WeightRows& weight, int variant) {
  const int64_t threads = round_up(weight.depth / cell_inputs, queue.facts().warp_size);
  return {.blocks = {std::min(rows, max_row_blocks)},
          .threads = static_cast<int>(std::min<int64_t>(threads, max_threads)),
          .variant = variant};
}

void read_rows(Queue& queue, const WeightRows& weight, OutputRows output) {
  queue.launch(EmbeddingArgs{.weight = weight, .output = output},
               block_per_row(queue, output.rows, weight));
}

}  // namespace products

PackedWeight GpuBackend::adopt(const PackedWeight& weight) const {
  if (weight.inputs > products::max_inputs) {
    fail<UnsupportedError>("a weight of {} inputs is beyond a GPU's limit of 2^24", weight.inputs);
  }
  const PackedView view = weight.view();
  const int64_t statistics = products::is_quantized(weight.type) ? products::depth_of(view) : 0;
  const int64_t bytes = products::matrix_bytes(view) + 2 * statistics * 4;
  PackedWeight adopted = weight;
  adopted.data = Tensor::empty({bytes}, DType::uint8, device());
  Queue queue(device());
  queue.zero(adopted.data.data(), bytes);
  products::upload_panels(queue, weight, products::rows_of(adopted.view()));
  return adopted;
}

void GpuBackend::embedding(const PackedView& table, const int32_t* ids, float scale,
                           OutputRows output) const {
  if (output.rows == 0) return;
  Queue queue(device());
  const products::WeightRows weight = products::rows_of(table);
  const int32_t* rows = queue.table(std::span(ids, static_cast<size_t>(output.rows)));
  queue.launch(products::EmbeddingArgs{weight, rows, scale, output},
               products::block_per_row(queue, output.rows, weight));
}

}  // namespace treadle::gpu
