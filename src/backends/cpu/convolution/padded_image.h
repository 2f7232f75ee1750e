#pragma once

#include "backends/convolution_kernels.h"

namespace treadle::cpu::convolution {

// [batch, spatial..., channels]
Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels);

// An image that may be read `before` and `after` the ends of each spatial axis, giving zeros.
class PaddedImage {
 public:
  // With `slack`, a panel's width may be read from any element.
  PaddedImage(const float* image, const Shape& shape, const Shape& before, const Shape& after,
              bool slack);

  const float* data() const { return data_; }
  const Shape& strides() const { return strides_; }

 private:
  Tensor memory_;
  const float* data_;
  Shape strides_;
};

// As far as the convolution reads its input, or the transpose its output.
PaddedImage padded_input(const ConvolutionShape& shape, const float* input, bool slack);
PaddedImage padded_output(const ConvolutionShape& shape, const float* output, bool slack);

}  // namespace treadle::cpu::convolution
