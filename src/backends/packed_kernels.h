#pragma once

#include "core/backend.h"

namespace treadle {

// The products that training needs of a packed weight. Here a gated weight stands for its two
// matrices stacked, the gate first.
class PackedKernels {
 public:
  static const PackedKernels& on_cpu();
  static const PackedKernels& on_gpu(Device device);
  virtual ~PackedKernels() = default;

  // output = input × weightᵀ
  virtual void multiply(InputRows input, const PackedView& weight, OutputRows output) const = 0;
  // output = input × weight, in float32. Only a slice of the weight is unpacked at a time.
  virtual void multiply_transposed(InputRows input, const PackedView& weight,
                                   OutputRows output) const = 0;
};

}  // namespace treadle
