#pragma once

// A program runs as steps, each a short loop over the elements of a tile. Steps compute in four
// lane types: float32 (for 16-bit floats too, and bools as 0 and 1), float64, uint64, and int64
// for the other integers. Values of other dtypes are only converted, moved and stored.

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/program.h"

namespace treadle::cpu::programs {

// A step may read and write up to the next multiple of this many elements, so none has a tail.
inline constexpr int64_t granule = 16;

constexpr DType lane_type(DType dtype) {
  using enum DType;
  if (dtype == float32 || dtype == boolean || dtype == float16 || dtype == bfloat16) return float32;
  return dtype == float64 || dtype == uint64 ? dtype : int64;
}

// Where a value's elements are. One that is the same everywhere has a single granule and mask 0.
struct Stream {
  std::byte* data;
  int64_t mask;

  template <class T>
  T* at(int64_t index) const {
    return reinterpret_cast<T*>(data) + (index & mask);
  }
};

struct Step;
// The result may lie exactly where an operand does.
using Kernel = void (*)(const Step& step, const Stream* values, int64_t count);

struct Step {
  Kernel kernel;
  uint16_t result;
  std::array<uint16_t, 3> operands;
};

// SIMD kernels for float32 lanes. Null where there is none.
Kernel vector_kernel(Opcode opcode);
// Between float32 lanes and bool, float16 or bfloat16.
Kernel vector_widening(DType from);
Kernel vector_narrowing(DType to);
// Whether those are for AVX2 or a later x86 instruction set.
bool vector_kernels_use_avx2();

// For every opcode of `dtype`'s lanes that has no SIMD kernel. Comparisons give float32 lanes.
Kernel plain_float_kernel(Opcode opcode, DType dtype);
Kernel plain_integer_kernel(Opcode opcode, DType dtype);
// From an integer dtype or a lane type, to a lane type.
Kernel plain_conversion(DType from, DType to);
// From int64 lanes to a narrower integer.
Kernel plain_wrapping(DType to);
// From float64 to a float32 that rounds to 16 bits as the float64 would have.
Kernel plain_rounding_to_odd();

}  // namespace treadle::cpu::programs
