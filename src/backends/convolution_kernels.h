#pragma once

#include <cstdint>

#include "backends/window_geometry.h"

namespace treadle {

struct ConvolutionShape {
  WindowGeometry windows;
  int64_t groups = 1;
  int64_t inputs = 0;  // channels, in each group
  int64_t outputs = 0;

  bool operator==(const ConvolutionShape&) const = default;
};

// Inputs and outputs are dense [batch, spatial..., channels], and a weight is dense
// [groups × outputs, inputs, kernel...]. A bias may be null. No result is empty.
class ConvolutionKernels {
 public:
  static const ConvolutionKernels& on_cpu();
  virtual ~ConvolutionKernels() = default;

  virtual void forward(const ConvolutionShape& shape, const float* input, const float* weight,
                       const float* bias, float* output) const = 0;
  // The gradient of the input, given the output's.
  virtual void transposed(const ConvolutionShape& shape, const float* output, const float* weight,
                          const float* bias, float* input) const = 0;
  virtual void weight_gradient(const ConvolutionShape& shape, const float* input,
                               const float* output, float* weight) const = 0;
};

}  // namespace treadle
