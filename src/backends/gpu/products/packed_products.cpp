// Products with a packed weight's halves apart, and with its transpose.

#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/products/matmul.h"
#include "backends/gpu/products/weights.h"
#include "backends/packed_kernels.h"

namespace treadle::gpu::products {
namespace {

class GpuPackedKernels final : public PackedKernels {
 public:
  explicit GpuPackedKernels(Device device) : backend_(device) {}

  void multiply(InputRows input, const PackedView& weight, OutputRows output) const override {
    const PackedView stacked{weight.data, weight.type, weight.stacked_outputs(), weight.inputs};
    backend_.linear({.input = input, .weight = stacked, .output = output});
  }

  void multiply_transposed(InputRows input, const PackedView& weight,
                           OutputRows output) const override {
    if (input.rows == 0) return;
    Queue queue(backend_.device());
    const WeightRows rows = rows_of(weight);
    const bool stored = weight.type == WeightType::float32;
    const int64_t most =
        stored ? input.columns : std::min(slice_rows_for(rows, DType::float32), input.columns);
    float* slice =
        stored ? reinterpret_cast<float*>(rows.data) : queue.scratch<float>(most * rows.depth);
    for (int64_t first = 0; first < input.columns; first += most) {
      const int64_t count = std::min(most, input.columns - first);
      if (!stored)
        read_rows(queue, rows_from(rows, first), {slice, count, rows.inputs, rows.depth});
      products::multiply(queue, DType::float32,
                         {.rows = input.rows,
                          .columns = rows.inputs,
                          .depth = count,
                          .left = {input.data + first, input.stride},
                          .right = {.data = slice, .stride = 1, .depth_stride = rows.depth},
                          .addend = first > 0 ? output.data : nullptr,
                          .addend_stride = output.stride,
                          .output = output.data,
                          .output_stride = output.stride});
    }
  }

 private:
  GpuBackend backend_;
};

}  // namespace
}  // namespace treadle::gpu::products

const treadle::PackedKernels& treadle::PackedKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::products::GpuPackedKernels>(device);
}
