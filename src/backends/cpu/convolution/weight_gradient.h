#pragma once

#include "backends/convolution_kernels.h"

namespace treadle::cpu::convolution {

// See ConvolutionKernels::weight_gradient.
void write_weight_gradient(const ConvolutionShape& shape, const float* input, const float* output,
                           float* weight);

}  // namespace treadle::cpu::convolution
