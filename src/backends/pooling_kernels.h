#pragma once

#include <cstdint>

#include "backends/window_geometry.h"

namespace treadle {

// Every window holds an element of the input, and a sample's positions fit in 32 bits.
struct PoolingShape {
  WindowGeometry windows;
  int64_t channels = 0;
  bool counts_padding = true;  // in an average's divisor

  bool operator==(const PoolingShape&) const = default;
};

// Tensors are dense [batch, spatial..., channels], and not empty.
class PoolingKernels {
 public:
  static const PoolingKernels& on_cpu();
  virtual ~PoolingKernels() = default;

  // `positions` gets each maximum's row-major place among its sample's spatial positions.
  virtual void maximum(const PoolingShape& shape, const float* input, float* output,
                       int32_t* positions) const = 0;
  virtual void average(const PoolingShape& shape, const float* input, float* output) const = 0;
  // These give the gradient of the input, from the output's.
  virtual void spread_maximum(const PoolingShape& shape, const float* output,
                              const int32_t* positions, float* input) const = 0;
  virtual void spread_average(const PoolingShape& shape, const float* output,
                              float* input) const = 0;
};

}  // namespace treadle
