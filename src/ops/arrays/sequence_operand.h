#pragma once

#include "treadle/elementwise.h"

namespace treadle {

// The dtype among those of SequenceKernels that holds every value of `dtype`.
inline DType sequence_dtype(DType dtype) {
  if (dtype == DType::float64 || dtype == DType::uint64) return dtype;
  return is_floating(dtype) ? DType::float32 : DType::int64;
}

// `x` as those kernels take it.
inline Tensor sequence_operand(const Tensor& x) {
  return contiguous(astype(x, sequence_dtype(x.dtype())));
}

}  // namespace treadle
