#pragma once

#include <cstdint>

#include "treadle/tensor.h"

namespace treadle {

// How a window slides over each spatial axis. Tap t of output position o reads input position
// o × stride + t × dilation - padding, where there is one. All sizes but the batch's are positive.
struct WindowGeometry {
  int64_t batch = 0;
  Shape input;
  Shape output;
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;

  int rank() const { return input.rank(); }
  // From a window's first tap to its last, both included.
  int64_t span(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  // How far the last window reaches beyond the input. It may be negative.
  int64_t overhang(int axis) const {
    return (output[axis] - 1) * stride[axis] + span(axis) - padding[axis] - input[axis];
  }
  bool operator==(const WindowGeometry&) const = default;
};

}  // namespace treadle
