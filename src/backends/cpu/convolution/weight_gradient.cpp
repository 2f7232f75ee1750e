#include "backends/cpu/convolution/weight_gradient.h"

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "backends/cpu/convolution/padded_image.h"
#include "backends/cpu/convolution/passes.h"
#include "backends/cpu/for_rows.h"

namespace treadle::cpu::convolution {
namespace {

// The positions are cut into chunks by the shape alone. Each chunk has its own sums, and those are
// added in order.
class WeightGradient {
 public:
  WeightGradient(const ConvolutionShape& shape, const float* input, const float* output)
      : channels_(shape, false),
        input_(padded_input(shape, input, channels_.depthwise)),
        pass_(forward_pass(shape, channels_, input_.strides())),
        steps_(pass_.source_steps.all()),
        sum_rows_(Grid{.sizes = {std::ssize(steps_)}, .strides = {channels_.width}}.all()),
        output_(output),
        output_channels_(shape.groups * shape.outputs),
        blocks_(divide_up(pass_.source_rows.count(), block)),
        chunks_(std::clamp<int64_t>(blocks_ / 4, 1, divide_up(32, channels_.panel_tasks()))),
        sums_(Tensor::empty(
            {chunks_, std::ssize(channels_.panels), std::ssize(steps_), channels_.width})) {}

  void write(float* weight) const {
    parallel_for(chunks_ * channels_.panel_tasks(), [&](int64_t task) {
      sum_chunk(task / channels_.panel_tasks(), task % channels_.panel_tasks() * panels_per_task);
    });
    const std::vector<int64_t> weight_steps = pass_.weight_steps.all();
    const int64_t size = sums_.strides()[1];
    for_rows(std::ssize(channels_.panels), chunks_ * size, [&](int64_t index) {
      float* total = sums_of(0, index);
      for (int64_t chunk = 1; chunk < chunks_; ++chunk) {
        std::transform(total, total + size, sums_of(chunk, index), total, std::plus());
      }
      const Panel panel = channels_.panels[index];
      for (const int64_t step : weight_steps) {
        float* to = weight + panel.weight + step;
        for (int64_t i = 0; i < panel.columns; ++i) to[i * channels_.target_stride] = total[i];
        total += channels_.width;
      }
    });
  }

 private:
  static constexpr int64_t block = 128;  // positions

  float* sums_of(int64_t chunk, int64_t panel) const {
    return sums_.data<float>() + chunk * sums_.strides()[0] + panel * sums_.strides()[1];
  }

  void sum_chunk(int64_t chunk, int64_t first_panel) const {
    const int64_t end_panel = channels_.task_end(first_panel);
    std::fill(sums_of(chunk, first_panel), sums_of(chunk, end_panel), 0.0F);
    std::array<int64_t, block> positions;
    alignas(64) std::array<float, block * max_gathered_width> packed{};
    const int64_t end =
        std::min(blocks_ * (chunk + 1) / chunks_ * block, pass_.source_rows.count());
    for (int64_t first = blocks_ * chunk / chunks_ * block; first < end; first += block) {
      const size_t count = std::min(block, end - first);
      pass_.source_rows.list(first, {positions.data(), count});
      for (int64_t index = first_panel; index < end_panel; ++index) {
        const Panel& panel = channels_.panels[index];
        const float* gradients = output_ + first * output_channels_ + panel.first;
        if (output_channels_ != channels_.width || panel.columns != channels_.width) {
          pack_gathered({gradients, static_cast<int64_t>(count), panel.columns, output_channels_},
                        packed.data());
          gradients = packed.data();
        }
        multiply_gathered({.source = input_.data() + panel.source,
                           .rows = steps_,
                           .steps = {positions.data(), count},
                           .depthwise = channels_.depthwise,
                           .panel = gradients,
                           .columns = panel.columns,
                           .target = sums_of(chunk, index),
                           .target_rows = sum_rows_.data()});
      }
    }
  }

  Channels channels_;
  PaddedImage input_;
  Pass pass_;
  std::vector<int64_t> steps_;
  std::vector<int64_t> sum_rows_;
  const float* output_;
  int64_t output_channels_;
  int64_t blocks_;
  int64_t chunks_;
  Tensor sums_;  // [chunk][panel][step][width]
};

}  // namespace

void write_weight_gradient(const ConvolutionShape& shape, const float* input, const float* output,
                           float* weight) {
  WeightGradient(shape, input, output).write(weight);
}

}  // namespace treadle::cpu::convolution
