#pragma once

#include "backends/sparse_adam_args.h"

namespace treadle::gpu::optimizers {

// A thread for each element.
struct SparseAdam : SparseAdamArgs {
  static constexpr const char* kernel = "sparse_adam";
  float log_beta1 = 0;
  float log_beta2 = 0;
};

}  // namespace treadle::gpu::optimizers
