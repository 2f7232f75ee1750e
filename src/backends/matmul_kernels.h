#pragma once

#include "core/op.h"

namespace treadle {

class MatmulKernels {
 public:
  static const MatmulKernels& on_cpu();
  static const MatmulKernels& on_gpu(Device device);
  virtual ~MatmulKernels() = default;

  // All are float32, float64 or int64. The operands have two axes or more and any strides, and
  // broadcast to the contiguous output. The bias is undefined, or a contiguous row of floats.
  virtual void matmul(const Tensor& left, const Tensor& right, const Tensor& bias,
                      const Tensor& output) const = 0;
  // The same of two float16 or two bfloat16 matrices, with a float32 bias and output. False if the
  // device has no quick way to it, and then nothing is written.
  virtual bool matmul_16_bit(const Tensor& /*left*/, const Tensor& /*right*/,
                             const Tensor& /*bias*/, const Tensor& /*output*/) const {
    return false;
  }
};

}  // namespace treadle
