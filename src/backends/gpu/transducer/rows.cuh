#pragma once

// What the kernels share that give each warp a row of any floating-point dtype.

#include <type_traits>

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/transducer/args.h"

namespace treadle::gpu::transducer {

// What elements of a type are computed in.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, double, float>;

template <class T>
__device__ Wide<T> widened(T value) {
  if constexpr (sizeof(T) == 8) {
    return value;
  } else {
    return to_float(value);
  }
}

template <class T>
__device__ T narrowed(Wide<T> value) {
  if constexpr (sizeof(T) == 8) {
    return value;
  } else {
    return from_float<T>(value);
  }
}

__device__ inline int64_t first_row() {
  return first_item() / warp_size;
}
__device__ inline int64_t row_step() {
  return item_step() / warp_size;
}

// Registers a kernel template under each dtype.
#define TREADLE_FOR_EACH_FLOAT(kernel)                                                        \
  const Registered kernel##_variants[] = {Registered(kernel<Half>, int(DType::float16)),      \
                                          Registered(kernel<Bfloat16>, int(DType::bfloat16)), \
                                          Registered(kernel<float>, int(DType::float32)),     \
                                          Registered(kernel<double>, int(DType::float64))}

}  // namespace treadle::gpu::transducer
