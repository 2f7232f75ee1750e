#pragma once

// What the modules of C++ and those of Python share.

#include <cstdint>

#include "treadle/tensor.h"

namespace treadle::nn {

// A parameter or buffer in a floating-point dtype; a parameter is a new leaf. One that has the
// dtype already, or holds integers or bools, stays as it is.
Tensor converted_state(const Tensor& tensor, DType dtype);
// The same on a device. One that is there already stays as it is.
Tensor moved_state(const Tensor& tensor, Device device);

// A float32 parameter, uniform within ±1 / √fan_in, as PyTorch starts most weights and biases.
Tensor fan_in_parameter(const Shape& shape, int64_t fan_in);

}  // namespace treadle::nn
