// Products with a packed weight's halves apart, and with its transpose, from the usual kernels.

#include <algorithm>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/packed_layout.h"
#include "backends/packed_kernels.h"

namespace treadle::cpu {
namespace {

// The rows of the weight that are unpacked at a time.
constexpr int64_t slice_rows = 384;

// The same bytes as one matrix, whose rows alternate between a gated weight's halves by panels.
PackedView ungated(PackedView weight) {
  if (weight.gated) weight.outputs = 2 * round_up(weight.outputs, panel_width);
  weight.gated = false;
  return weight;
}

// Where a row of the stacked matrices is in `ungated(weight)`.
int64_t ungated_row(const PackedView& weight, int64_t row) {
  if (!weight.gated) return row;
  const int64_t within = row % weight.outputs;
  return (within / panel_width * 2 + row / weight.outputs) * panel_width + within % panel_width;
}

// Packs the transpose of rows that are padded to whole panels, in float32.
void pack_transposed(InputRows rows, float* panels) {
  for_rows(rows.stride / panel_width, rows.rows * panel_width, [&](int64_t panel) {
    float* target = panels + panel * rows.rows * panel_width;
    for (int64_t row = 0; row < rows.rows; ++row, target += panel_width) {
      std::copy_n(rows[row] + panel * panel_width, panel_width, target);
    }
  });
}

class CpuPackedKernels final : public PackedKernels {
 public:
  void multiply(InputRows input, const PackedView& weight, OutputRows output) const override {
    if (!weight.gated) return backend_.linear({.input = input, .weight = weight, .output = output});
    const PackedView plain = ungated(weight);
    const Tensor scratch = Tensor::empty({input.rows, plain.outputs});
    const OutputRows mixed{scratch.data<float>(), input.rows, plain.outputs, plain.outputs};
    backend_.linear({.input = input, .weight = plain, .output = mixed});
    for_rows(output.rows, output.columns, [&](int64_t row) {
      for (int64_t column = 0, count = 0; column < output.columns; column += count) {
        count = std::min(panel_width, weight.outputs - column % weight.outputs);
        std::copy_n(mixed[row] + ungated_row(weight, column), count, output[row] + column);
      }
    });
  }

  void multiply_transposed(InputRows input, const PackedView& weight,
                           OutputRows output) const override {
    const PackedView plain = ungated(weight);
    const int64_t stride = round_up(weight.inputs, panel_width);
    const Tensor unpacked = Tensor::zeros({slice_rows, stride});
    const Tensor panels = Tensor::empty({slice_rows, stride});
    PackedView transposed{.data = panels.data(), .outputs = weight.inputs};
    std::vector<int32_t> ids(slice_rows);
    for (int64_t first = 0; first < input.columns; first += slice_rows) {
      const int64_t count = transposed.inputs = std::min(slice_rows, input.columns - first);
      for (int64_t index = 0; index < count; ++index) {
        ids[index] = static_cast<int32_t>(ungated_row(weight, first + index));
      }
      backend_.embedding(plain, ids.data(), 1,
                         {unpacked.data<float>(), count, weight.inputs, stride});
      pack_transposed({unpacked.data<float>(), count, weight.inputs, stride}, panels.data<float>());
      const InputRows so_far{output.data, output.rows, output.columns, output.stride};
      backend_.linear({.input = {input.data + first, input.rows, count, input.stride},
                       .weight = transposed,
                       .residual = first > 0 ? so_far : InputRows(),
                       .output = output});
    }
  }

 private:
  CpuBackend backend_;
};

}  // namespace
}  // namespace treadle::cpu

const treadle::PackedKernels& treadle::PackedKernels::on_cpu() {
  return cpu::lasting<cpu::CpuPackedKernels>();
}
