#pragma once

#include "backends/sparse_adam_args.h"
#include "treadle/tensor.h"

namespace treadle {

// All but `rate` and `updates`, which are float64 of no axes, have one shape and dtype.
struct SparseAdamOperands {
  Tensor gradient;
  Tensor rate;
  Tensor updates;
  Tensor due;  // a bool of no axes, or undefined for true

  Tensor weight;
  Tensor first_moment;
  Tensor second_moment;
  Tensor steps;
};

// Updates the last four in place, if it is due.
void sparse_adam(const SparseAdamOperands& operands, const SparseAdamSettings& settings);

}  // namespace treadle
