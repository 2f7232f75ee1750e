#pragma once

#include "core/backend.h"
#include "treadle/functional.h"
#include "treadle/reductions.h"
#include "treadle/tensor.h"

namespace treadle {

using nn::log_softmax;
using nn::softmax;

struct NormOptions {
  NormKind kind = NormKind::layer;
  Tensor gain;
  Tensor bias;
  float epsilon = 1e-5F;  // added to the variance; for `unit_length`, the least divisor
};

// Over the last axis.
Tensor norm(const Tensor& input, const NormOptions& options);

// `x` itself if kernels can take its last axis as the rows of a matrix, else a contiguous copy.
Tensor with_rows(const Tensor& x);
// That matrix, of a float32 tensor that isn't empty.
InputRows last_axis_input(const Tensor& x);
OutputRows last_axis_output(const Tensor& x);

// The layer, RMS and batch norms in ordinary ops, before any gain or bias.
class Standardized {
 public:
  Standardized(const Tensor& x, const Axes& axes, bool centers, double epsilon);

  const Tensor& values() const { return values_; }
  // The gradient of `x`, from that of the values.
  Tensor input_gradient(const Tensor& gradient) const;

 private:
  ReduceOptions over_;
  bool centers_;
  Tensor factor_;
  Tensor values_;
};

// x × gain + bias, without those that are undefined.
Tensor scale_and_shift(const Tensor& x, const Tensor& gain, const Tensor& bias = {});

}  // namespace treadle
