// Convolution, its transpose and its weight's gradient, each as gathered products over a copy of
// the source with zeros around it.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "backends/convolution_kernels.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/gathered_product.h"
#include "core/arithmetic.h"
#include "core/layout.h"

namespace treadle::cpu {
namespace {

constexpr int64_t panels_per_task = 4;

// The offsets of a strided block, in row-major order.
struct Grid {
  int64_t origin = 0;
  Shape sizes;
  Shape strides;

  void add_axis(int64_t size, int64_t stride, int64_t start = 0) {
    sizes.push_back(size);
    strides.push_back(stride);
    origin += start;
  }

  int64_t count() const { return count_of(sizes); }

  void list(int64_t first, std::span<int64_t> offsets) const {
    const int last = sizes.rank() - 1;
    for (int64_t done = 0; done < std::ssize(offsets);) {
      int64_t rest = (first + done) / sizes[last];
      const int64_t begin = (first + done) % sizes[last];
      int64_t line = origin;
      for (int axis = last - 1; axis >= 0; --axis) {
        line += rest % sizes[axis] * strides[axis];
        rest /= sizes[axis];
      }
      const int64_t end = std::min(sizes[last], begin + std::ssize(offsets) - done);
      const int64_t stride = strides[last];
      for (int64_t i = begin; i < end; ++i) offsets[done++] = line + i * stride;
    }
  }

  std::vector<int64_t> all() const {
    std::vector<int64_t> offsets(count());
    list(0, offsets);
    return offsets;
  }
};

// [batch, spatial..., channels]
Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels) {
  Shape shape{batch};
  for (const int64_t size : spatial) shape.push_back(size);
  shape.push_back(channels);
  return shape;
}

// An image that may be read `before` and `after` the ends of each spatial axis, giving zeros.
class PaddedImage {
 public:
  // With `slack`, a panel's width may be read from any element.
  PaddedImage(const float* image, const Shape& shape, const Shape& before, const Shape& after,
              bool slack)
      : data_(image) {
    Shape padded = shape;
    for (int axis = 0; axis < before.rank(); ++axis) padded[axis + 1] += before[axis] + after[axis];
    const int64_t count = bytes_of(padded, DType::float32) / size_of(DType::float32);
    strides_ = dense_strides(padded);
    if (count == 0 || (padded == shape && !slack)) return;
    memory_ = Tensor::empty({count + max_gathered_width});
    float* copy = memory_.data<float>();
    std::fill_n(copy + count, max_gathered_width, 0.0F);
    copy_lines(image, shape, padded, before, copy);
    data_ = copy;
    for (int axis = 0; axis < before.rank(); ++axis) data_ += before[axis] * strides_[axis + 1];
  }

  const float* data() const { return data_; }
  const Shape& strides() const { return strides_; }

 private:
  // A line runs along the last spatial axis.
  static void copy_lines(const float* image, const Shape& shape, const Shape& padded,
                         const Shape& before, float* copy) {
    const int last = before.rank();
    const int64_t channels = shape[last + 1];
    const int64_t length = shape[last] * channels;
    const int64_t padded_length = padded[last] * channels;
    for_rows(count_of(padded) / padded_length, padded_length, [&](int64_t line) {
      float* to = copy + line * padded_length;
      float* const end = to + padded_length;
      int64_t offset = 0;
      int64_t stride = length;
      bool inside = true;
      for (int axis = last - 1; axis > 0; --axis) {
        const int64_t position = line % padded[axis] - before[axis - 1];
        inside &= position >= 0 && position < shape[axis];
        offset += position * stride;
        stride *= shape[axis];
        line /= padded[axis];
      }
      if (inside) {
        to = std::fill_n(to, before[last - 1] * channels, 0.0F);
        to = std::copy_n(image + offset + line * stride, length, to);
      }
      std::fill(to, end, 0.0F);
    });
  }

  Tensor memory_;
  const float* data_;
  Shape strides_;
};

// Some neighbouring channels of the target, and where their part of the source and the weight
// start.
struct Panel {
  int64_t first = 0;
  int64_t columns = 0;
  int64_t source = 0;
  int64_t weight = 0;
};

// The channels as one direction sees them: a convolution's source is its input, and the transpose's
// is the output.
struct Channels {
  Channels(const ConvolutionShape& shape, bool transposed)
      : depthwise(shape.inputs == 1 && shape.outputs == 1 && shape.groups > 1),
        sources(transposed ? shape.outputs : shape.inputs) {
    const int64_t taps = count_of(shape.windows.kernel);
    source_stride = transposed ? shape.inputs * taps : taps;
    target_stride = transposed ? taps : shape.inputs * taps;
    const int64_t targets = depthwise ? shape.groups : transposed ? shape.inputs : shape.outputs;
    for (int64_t group = 0; group < (depthwise ? 1 : shape.groups); ++group) {
      for (int64_t first = 0; first < targets; first += width) {
        panels.push_back(
            {.first = group * targets + first,
             .columns = std::min(width, targets - first),
             .source = depthwise ? first : group * sources,
             .weight = group * shape.outputs * shape.inputs * taps + first * target_stride});
      }
    }
  }

  int64_t panel_tasks() const { return divide_up(std::ssize(panels), panels_per_task); }
  // The end of the panels of the task that starts at `first`.
  int64_t task_end(int64_t first) const {
    return std::min(first + panels_per_task, std::ssize(panels));
  }

  int64_t width = gathered_width();
  bool depthwise;
  int64_t sources;  // in each group
  // Within the weight.
  int64_t source_stride = 0;
  int64_t target_stride = 0;
  std::vector<Panel> panels;
};

// Target positions that all read the same taps. A step is one source channel of one tap.
struct Pass {
  Grid source_rows;
  Grid target_rows;
  Grid source_steps;
  Grid weight_steps;

  void add_channels(const Channels& channels) {
    source_steps.add_axis(channels.sources, 1);
    weight_steps.add_axis(channels.sources, channels.source_stride);
  }
};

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

PaddedImage padded_input(const ConvolutionShape& shape, const float* input, bool slack) {
  const WindowGeometry& windows = shape.windows;
  Shape after;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    after.push_back(std::max<int64_t>(windows.overhang(axis), 0));
  }
  return {input, image_shape(windows.batch, windows.input, shape.groups * shape.inputs),
          windows.padding, after, slack};
}

PaddedImage padded_output(const ConvolutionShape& shape, const float* output, bool slack) {
  const WindowGeometry& windows = shape.windows;
  Shape before;
  Shape after;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t lowest = (windows.padding[axis] + 1 - windows.span(axis)) / windows.stride[axis];
    const int64_t highest =
        (windows.input[axis] - 1 + windows.padding[axis]) / windows.stride[axis];
    before.push_back(std::max<int64_t>(-lowest, 0));
    after.push_back(std::max<int64_t>(highest + 1 - windows.output[axis], 0));
  }
  return {output, image_shape(windows.batch, windows.output, shape.groups * shape.outputs), before,
          after, slack};
}

Pass forward_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides) {
  const WindowGeometry& windows = shape.windows;
  const Shape tap_strides = dense_strides(windows.kernel);
  Pass pass;
  pass.target_rows.add_axis(windows.batch * count_of(windows.output), shape.groups * shape.outputs);
  pass.source_rows.add_axis(windows.batch, strides[0]);
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t stride = strides[axis + 1];
    // A stride or a dilation that is never taken may be too large to multiply.
    pass.source_rows.add_axis(windows.output[axis],
                              windows.output[axis] > 1 ? windows.stride[axis] * stride : 0,
                              -windows.padding[axis] * stride);
    pass.source_steps.add_axis(windows.kernel[axis],
                               windows.kernel[axis] > 1 ? windows.dilation[axis] * stride : 0);
    pass.weight_steps.add_axis(windows.kernel[axis], tap_strides[axis]);
  }
  pass.add_channels(channels);
  return pass;
}

// Input positions with the same remainders by the stride are reached by the same taps. `phase`
// numbers those sets, so that no zeros are multiplied between the output's elements.
Pass transposed_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides,
                     const Shape& phases, int64_t phase) {
  const WindowGeometry& windows = shape.windows;
  const Shape tap_strides = dense_strides(windows.kernel);
  const Shape target_strides =
      dense_strides(image_shape(windows.batch, windows.input, shape.groups * shape.inputs));
  Pass pass;
  pass.source_rows.add_axis(windows.batch, strides[0]);
  pass.target_rows.add_axis(windows.batch, target_strides[0]);
  for (int axis = 0; axis < windows.rank(); phase /= phases[axis++]) {
    const int64_t first = phase % phases[axis];
    const int64_t stride = windows.stride[axis];
    const int64_t dilation = windows.dilation[axis];
    const int64_t start = first + windows.padding[axis];
    int64_t tap = 0;
    while (tap < windows.kernel[axis] && (start - tap * dilation) % stride != 0) ++tap;
    const int64_t common = std::gcd(stride, dilation);
    const int64_t taps = divide_up(windows.kernel[axis] - tap, stride / common);
    const int64_t positions = divide_up(windows.input[axis] - first, stride);
    pass.source_rows.add_axis(positions, strides[axis + 1],
                              taps > 0 ? (start - tap * dilation) / stride * strides[axis + 1] : 0);
    pass.target_rows.add_axis(positions, phases[axis] * target_strides[axis + 1],
                              first * target_strides[axis + 1]);
    pass.source_steps.add_axis(taps, taps > 1 ? -dilation / common * strides[axis + 1] : 0);
    pass.weight_steps.add_axis(taps, taps > 1 ? stride / common * tap_strides[axis] : 0,
                               tap * tap_strides[axis]);
  }
  pass.add_channels(channels);
  return pass;
}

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
    WeightGradient(shape, input, output).write(weight);
  }
};

}  // namespace
}  // namespace treadle::cpu

const treadle::ConvolutionKernels& treadle::ConvolutionKernels::on_cpu() {
  static const auto* const kernels = new cpu::CpuConvolution;
  return *kernels;
}
