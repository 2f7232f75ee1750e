#pragma once

#include "backends/gpu/device/device.cuh"
#include "treadle/dtype.h"

namespace treadle::gpu::sequence {

// Calls `visit` with the values as a pointer of their type.
template <class Visit>
__device__ auto with_type(const void* values, DType dtype, Visit visit) {
  if (dtype == DType::float32) return visit(static_cast<const float*>(values));
  if (dtype == DType::float64) return visit(static_cast<const double*>(values));
  if (dtype == DType::int64) return visit(static_cast<const int64_t*>(values));
  return visit(static_cast<const uint64_t*>(values));
}

}  // namespace treadle::gpu::sequence
