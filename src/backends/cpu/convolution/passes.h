#pragma once

// Which elements of the source, the weight and the target a convolution brings together.

#include <algorithm>
#include <span>
#include <vector>

#include "backends/convolution_kernels.h"
#include "backends/cpu/vector/gathered_product.h"
#include "core/arithmetic.h"
#include "core/layout.h"

namespace treadle::cpu::convolution {

inline constexpr int64_t panels_per_task = 4;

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

// `strides` are those of the padded source.
Pass forward_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides);
// Input positions with the same remainders by the stride are reached by the same taps. `phase`
// numbers those sets, so that no zeros are multiplied between the output's elements.
Pass transposed_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides,
                     const Shape& phases, int64_t phase);

}  // namespace treadle::cpu::convolution
