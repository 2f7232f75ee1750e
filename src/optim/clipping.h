#pragma once

#include "treadle/tensor.h"

namespace treadle::optim {

// What updates are computed in.
inline DType working_dtype(const Tensor& x) {
  return x.dtype() == DType::float64 ? DType::float64 : DType::float32;
}

// These rebind the gradients, which have their working dtypes, and pass over undefined ones.
void clip_values(Tensors& gradients, double max_value);
void clip_each_norm(Tensors& gradients, double max_norm);
// Returns the norm that they had.
Tensor clip_joint_norm(Tensors& gradients, double max_norm);

}  // namespace treadle::optim
