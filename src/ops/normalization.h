#pragma once

#include "core/backend.h"
#include "treadle/tensor.h"

namespace treadle {

// These work on each row of a matrix.

struct NormOptions {
  NormKind kind = NormKind::layer;
  Tensor gain;
  Tensor bias;
  float epsilon = 1e-5F;  // added to the variance; for `unit_length`, the least divisor
};

Tensor norm(const Tensor& input, const NormOptions& options);
Tensor softmax(const Tensor& input);
Tensor log_softmax(const Tensor& input);

}  // namespace treadle
