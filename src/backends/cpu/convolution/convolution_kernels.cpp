// Convolution, its transpose and its weight's gradient, each as gathered products over a copy of
// the source with zeros around it.

#include <algorithm>
#include <array>
#include <vector>

#include "backends/convolution_kernels.h"
#include "backends/cpu/convolution/padded_image.h"
#include "backends/cpu/convolution/passes.h"
#include "backends/cpu/convolution/weight_gradient.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/vector/gathered_product.h"
#include "core/arithmetic.h"

namespace treadle::cpu::convolution {
namespace {

// [panel][1 + steps][width], with the bias first.
Tensor pack_panels(const Channels& channels, const Grid& weight_steps, const float* weight,
                   const float* bias) {
  const std::vector<int64_t> steps = weight_steps.all();
  const int64_t size = (1 + std::ssize(steps)) * channels.width;
  Tensor packed = Tensor::empty({std::ssize(channels.panels), size});
  for_rows(packed.size(0), size, [&](int64_t index) {
    const Panel panel = channels.panels[index];
    float* to = packed.data<float>() + index * size;
    std::fill_n(to, panel.columns < channels.width ? size : channels.width, 0.0F);
    if (bias != nullptr) std::copy_n(bias + panel.first, panel.columns, to);
    for (const int64_t step : steps) {
      to += channels.width;
      const float* from = weight + panel.weight + step;
      for (int64_t i = 0; i < panel.columns; ++i) to[i] = from[i * channels.target_stride];
    }
  });
  return packed;
}

void run_pass(const Pass& pass, const Channels& channels, const float* source, const float* weight,
              const float* bias, float* target) {
  constexpr int64_t block = 16 * gathered_tile_rows;
  const Tensor packed = pack_panels(channels, pass.weight_steps, weight, bias);
  const std::vector<int64_t> steps = pass.source_steps.all();
  const int64_t rows = pass.source_rows.count();
  parallel_for(divide_up(rows, block) * channels.panel_tasks(), [&](int64_t task) {
    const int64_t first_row = task / channels.panel_tasks() * block;
    const int64_t first_panel = task % channels.panel_tasks() * panels_per_task;
    const size_t count = std::min(block, rows - first_row);
    std::array<int64_t, block> source_rows;
    std::array<int64_t, block> target_rows;
    pass.source_rows.list(first_row, {source_rows.data(), count});
    pass.target_rows.list(first_row, {target_rows.data(), count});
    for (int64_t index = first_panel; index < channels.task_end(first_panel); ++index) {
      const Panel& panel = channels.panels[index];
      const float* weights = packed.data<float>() + index * packed.shape()[1];
      multiply_gathered({.source = source + panel.source,
                         .rows = {source_rows.data(), count},
                         .steps = steps,
                         .depthwise = channels.depthwise,
                         .panel = weights + channels.width,
                         .columns = panel.columns,
                         .bias = weights,
                         .target = target + panel.first,
                         .target_rows = target_rows.data()});
    }
  });
}

class CpuConvolution final : public ConvolutionKernels {
 public:
  void forward(const ConvolutionShape& shape, const float* input, const float* weight,
               const float* bias, float* output) const override {
    const Channels channels(shape, false);
    const PaddedImage source = padded_input(shape, input, channels.depthwise);
    run_pass(forward_pass(shape, channels, source.strides()), channels, source.data(), weight, bias,
             output);
  }

  void transposed(const ConvolutionShape& shape, const float* output, const float* weight,
                  const float* bias, float* input) const override {
    const Channels channels(shape, true);
    const PaddedImage source = padded_output(shape, output, channels.depthwise);
    Shape phases;
    for (int axis = 0; axis < shape.windows.rank(); ++axis) {
      phases.push_back(std::min(shape.windows.stride[axis], shape.windows.input[axis]));
    }
    for (int64_t phase = 0; phase < count_of(phases); ++phase) {
      run_pass(transposed_pass(shape, channels, source.strides(), phases, phase), channels,
               source.data(), weight, bias, input);
    }
  }

  void weight_gradient(const ConvolutionShape& shape, const float* input, const float* output,
                       float* weight) const override {
    write_weight_gradient(shape, input, output, weight);
  }
};

}  // namespace
}  // namespace treadle::cpu::convolution

const treadle::ConvolutionKernels& treadle::ConvolutionKernels::on_cpu() {
  return cpu::lasting<cpu::convolution::CpuConvolution>();
}
