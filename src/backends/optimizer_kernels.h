#pragma once

#include "backends/sparse_adam_args.h"
#include "treadle/tensor.h"

namespace treadle {

class OptimizerKernels {
 public:
  static const OptimizerKernels& on_cpu();
  static const OptimizerKernels& on_gpu(Device device);
  virtual ~OptimizerKernels() = default;

  // Where zeros are skipped, it reads nothing but their gradients.
  virtual void sparse_adam(const SparseAdamArgs& args) const = 0;
};

}  // namespace treadle
