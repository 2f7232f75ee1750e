#pragma once

// What a fused program can do. GPU kernels include this too.

#include <cstdint>

namespace treadle {

// X(name, operand count). Meanings and special cases are NumPy's, but see treadle/elementwise.h.
// An instruction's operands have its own dtype, except where noted.
// clang-format off
#define TREADLE_OPCODES(X)                                                                        \
  X(load, 0)      /* of input `immediate`, in its dtype */                                        \
  X(constant, 0)  /* `immediate` holds a double, exact in the dtype, or else a 64-bit integer */  \
  X(cast, 1)      /* from any dtype */                                                            \
  /* Numbers. Of these, bools take only minimum and maximum. */                                   \
  X(negative, 1) X(abs, 1) X(sign, 1)                                                             \
  X(add, 2) X(subtract, 2) X(multiply, 2) X(floor_divide, 2) X(remainder, 2) X(fmod, 2)           \
  X(pow, 2)       /* an integer to a negative power is truncated, and 0 gives 0 */                \
  X(minimum, 2) X(maximum, 2)                                                                     \
  /* Floats. */                                                                                   \
  X(floor, 1) X(ceil, 1) X(trunc, 1) X(round, 1) X(sqrt, 1)                                       \
  X(exp, 1) X(exp2, 1) X(expm1, 1) X(log, 1) X(log2, 1) X(log10, 1) X(log1p, 1)                   \
  X(sin, 1) X(cos, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1)                                  \
  X(sinh, 1) X(cosh, 1) X(tanh, 1) X(asinh, 1) X(acosh, 1) X(atanh, 1) X(erf, 1) X(sigmoid, 1)    \
  X(divide, 2) X(atan2, 2) X(hypot, 2) X(logaddexp, 2) X(copysign, 2) X(nextafter, 2)             \
  X(if_positive, 2) /* the second operand where the first is above 0, else 0 */                   \
  /* Integers and bools; shifts of integers alone. */                                             \
  X(bitwise_invert, 1) X(bitwise_and, 2) X(bitwise_or, 2) X(bitwise_xor, 2)                       \
  X(bitwise_left_shift, 2) X(bitwise_right_shift, 2)                                              \
  /* These give bools, from operands of any one dtype; signbit from a float. */                   \
  X(signbit, 1) X(equal, 2) X(not_equal, 2) X(less, 2) X(less_equal, 2)                           \
  X(where, 3)     /* the first operand is a bool */
// clang-format on

enum class Opcode : uint8_t {
#define TREADLE_ENUMERATOR(name, operands) name,
  TREADLE_OPCODES(TREADLE_ENUMERATOR)
#undef TREADLE_ENUMERATOR
};

// Of bools, only minimum and maximum. Those two pass NaN on, and get no empty axis unless of bools.
// 16-bit floats accumulate more widely.
enum class Reduction : uint8_t { none, sum, product, minimum, maximum };

}  // namespace treadle
