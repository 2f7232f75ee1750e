#pragma once

// What opcodes and reductions compute. The interpreter passes dtypes as variables and generated
// kernels as constants, and neither contracts a multiply and an add, so they give the same bits.
//
// Arithmetic is in four lane types: float (for 16-bit floats too), double, int64_t and uint64_t
// (for bools too). Signs are handled on the bits, because a GPU's arithmetic drops a NaN's.

#include "backends/gpu/device/device.cuh"
#include "backends/gpu/programs/args.h"

namespace treadle::gpu::programs {

template <class To, class From>
__device__ To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
inline constexpr bool is_real = T(0.5) != T(0);
template <class T>
inline constexpr bool is_signed = T(-1) < T(0);

__device__ constexpr Word top_bit(DType dtype) {
  return Word{1} << (8 * size_of(dtype) - 1);
}

__device__ constexpr bool has_signed_lanes(DType dtype) {
  return is_integer(dtype) && !is_unsigned(dtype);
}

template <class T>
__device__ T widen(Word bits, DType dtype) {
  if constexpr (is_real<T> && sizeof(T) == 8) {
    return same_bits<double>(bits);
  } else if constexpr (is_real<T>) {
    if (dtype == DType::float32) return same_bits<float>(static_cast<uint32_t>(bits));
    const auto low = static_cast<uint16_t>(bits);
    return dtype == DType::float16 ? to_float(Half{low}) : to_float(Bfloat16{low});
  } else if constexpr (is_signed<T>) {
    const int64_t spare = 64 - 8 * size_of(dtype);
    return static_cast<int64_t>(bits << spare) >> spare;
  } else {
    return dtype == DType::boolean && bits != 0 ? 1 : bits;  // other libraries keep any byte there
  }
}

// These round or wrap to a dtype of the value's own lane type.
__device__ inline Word narrow(float value, DType dtype) {
  if (dtype == DType::float32) return same_bits<uint32_t>(value);
  return dtype == DType::float16 ? from_float<Half>(value).bits : from_float<Bfloat16>(value).bits;
}
__device__ inline Word narrow(double value, DType /*dtype*/) {
  return same_bits<Word>(value);
}
__device__ inline Word narrow(uint64_t value, DType dtype) {
  return value & (dtype == DType::boolean ? 1 : 2 * top_bit(dtype) - 1);
}

// A float that rounds to 16 bits as `value` would have.
__device__ inline float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const uint32_t overshoot = fabs(static_cast<double>(nearest)) > fabs(value) ? 1 : 0;
  return same_bits<float>((same_bits<uint32_t>(nearest) - overshoot) | 1);
}

// To int64, or to uint64 if that is the dtype. NaN gives 0.
template <class T>
__device__ uint64_t saturated(T value, DType dtype) {
  constexpr uint64_t half = uint64_t{1} << 63;
  constexpr auto limit = static_cast<T>(half);
  if (dtype == DType::uint64) {
    return value >= 2 * limit ? ~uint64_t{0} : value > 0 ? static_cast<uint64_t>(value) : 0;
  }
  if (value >= limit) return half - 1;
  if (value <= -limit) return half;
  return value != value ? 0 : static_cast<int64_t>(value);  // NOLINT(misc-redundant-expression)
}

template <class T>
__device__ Word convert(T value, DType from, DType to) {
  if (to == DType::boolean) return value != 0 ? 1 : 0;
  if (to == DType::float64) return narrow(static_cast<double>(value), to);
  if (is_floating(to)) {
    const bool rounds_once = to == DType::float32 || sizeof(T) == 4 || size_of(from) <= 2;
    return narrow(
        rounds_once ? static_cast<float>(value) : rounded_to_odd(static_cast<double>(value)), to);
  }
  if constexpr (is_real<T>) {
    return narrow(saturated(value, to), to);
  } else {
    return narrow(static_cast<uint64_t>(value), to);
  }
}

// clang-format off
#define TREADLE_UNARY_MATHS(X)                                                              \
  X(floor) X(ceil) X(trunc) X(sqrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh)     \
  X(atanh) X(erf)
// clang-format on

// C's functions, under one name for both precisions.
namespace maths {
#define TREADLE_UNARY(name)                 \
  __device__ inline float name(float x) {   \
    return ::name##f(x);                    \
  }                                         \
  __device__ inline double name(double x) { \
    return ::name(x);                       \
  }
#define TREADLE_BINARY(name)                          \
  __device__ inline float name(float x, float y) {    \
    return ::name##f(x, y);                           \
  }                                                   \
  __device__ inline double name(double x, double y) { \
    return ::name(x, y);                              \
  }
// clang-format off
TREADLE_UNARY_MATHS(TREADLE_UNARY) TREADLE_UNARY(rint) TREADLE_UNARY(fabs)
TREADLE_BINARY(fmod) TREADLE_BINARY(pow) TREADLE_BINARY(atan2) TREADLE_BINARY(hypot)
TREADLE_BINARY(copysign)
// clang-format on
#undef TREADLE_UNARY
#undef TREADLE_BINARY
}  // namespace maths

template <class T>
__device__ T real_remainder(T x, T y) {
  const T rest = maths::fmod(x, y);
  if (rest == 0) return maths::copysign(T{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Agrees with the remainder, where floor(x / y) would not after rounding.
template <class T>
__device__ T real_floor_divide(T x, T y) {
  if (y == 0) return x / y;
  const T rest = maths::fmod(x, y);
  const T quotient = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? T{1} : T{0});
  if (quotient == 0) return maths::copysign(T{0}, x / y);
  const T whole = maths::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

template <class T>
__device__ T sigmoid(T x) {
  const T small = maths::exp(-maths::fabs(x));
  return (x < 0 ? small : T{1}) / (1 + small);
}

template <class T>
__device__ T logaddexp(T x, T y) {
  const T gap = x == y ? T{0} : x - y;  // infinities may be equal
  return (x > y ? x : y) + maths::log1p(maths::exp(-maths::fabs(gap)));
}

template <Opcode Op, class T>
__device__ T of_reals([[maybe_unused]] T x, [[maybe_unused]] T y) {
  T result = 0;
#define TREADLE_CALL(name) \
  if constexpr (Op == Opcode::name) result = maths::name(x);
  TREADLE_UNARY_MATHS(TREADLE_CALL)
#undef TREADLE_CALL
  if constexpr (Op == Opcode::sign) result = x > 0 ? T{1} : x < 0 ? T{-1} : maths::fabs(x);
  if constexpr (Op == Opcode::add) result = x + y;
  if constexpr (Op == Opcode::subtract) result = x - y;
  if constexpr (Op == Opcode::multiply) result = x * y;
  if constexpr (Op == Opcode::divide) result = x / y;
  if constexpr (Op == Opcode::floor_divide) result = real_floor_divide(x, y);
  if constexpr (Op == Opcode::remainder) result = real_remainder(x, y);
  if constexpr (Op == Opcode::fmod) result = maths::fmod(x, y);
  if constexpr (Op == Opcode::pow) result = y == 2 ? x * x : y == 3 ? x * x * x : maths::pow(x, y);
  if constexpr (Op == Opcode::round) result = maths::rint(x);
  if constexpr (Op == Opcode::sigmoid) result = sigmoid(x);
  if constexpr (Op == Opcode::atan2) result = maths::atan2(x, y);
  if constexpr (Op == Opcode::hypot) result = maths::hypot(x, y);
  if constexpr (Op == Opcode::logaddexp) result = logaddexp(x, y);
  return result;
}

#undef TREADLE_UNARY_MATHS

template <class T>
__device__ bool is_negative([[maybe_unused]] T x) {
  return is_signed<T> && static_cast<int64_t>(x) < 0;
}

// The lowest integer would overflow on -1.
template <class T>
__device__ T truncated_remainder(T x, T y) {
  return y == 0 || (is_signed<T> && y == T(-1)) ? 0 : x % y;
}

template <class T>
__device__ uint64_t integer_floor_divide(T x, T y) {
  if (y == 0) return 0;
  if (is_signed<T> && y == T(-1)) return 0 - static_cast<uint64_t>(x);
  const T quotient = x / y;
  return quotient - (quotient * y != x && is_negative(x) != is_negative(y) ? 1 : 0);
}

template <class T>
__device__ uint64_t integer_remainder(T x, T y) {
  const T rest = truncated_remainder(x, y);
  return rest != 0 && is_negative(rest) != is_negative(y) ? rest + y : rest;
}

template <class T>
__device__ uint64_t integer_pow(T x, T y) {
  if (is_negative(y) && x != 1 && x != T(-1)) return 0;
  uint64_t power = 1;
  for (uint64_t base = x, exponent = y; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

template <Opcode Op, class T>
__device__ uint64_t of_integers(T x, T y) {
  // What may overflow is computed on these.
  [[maybe_unused]] const uint64_t left = x;
  [[maybe_unused]] const uint64_t right = y;
  uint64_t result = 0;
  if constexpr (Op == Opcode::negative) result = 0 - left;
  if constexpr (Op == Opcode::abs) result = is_negative(x) ? 0 - left : left;
  if constexpr (Op == Opcode::sign) result = is_negative(x) ? T(-1) : T(x != 0);
  if constexpr (Op == Opcode::add) result = left + right;
  if constexpr (Op == Opcode::subtract) result = left - right;
  if constexpr (Op == Opcode::multiply) result = left * right;
  if constexpr (Op == Opcode::floor_divide) result = integer_floor_divide(x, y);
  if constexpr (Op == Opcode::remainder) result = integer_remainder(x, y);
  if constexpr (Op == Opcode::fmod) result = truncated_remainder(x, y);
  if constexpr (Op == Opcode::pow) result = integer_pow(x, y);
  if constexpr (Op == Opcode::bitwise_invert) result = ~left;
  if constexpr (Op == Opcode::bitwise_and) result = left & right;
  if constexpr (Op == Opcode::bitwise_or) result = left | right;
  if constexpr (Op == Opcode::bitwise_xor) result = left ^ right;
  if constexpr (Op == Opcode::bitwise_left_shift) result = right < 64 ? left << right : 0;
  if constexpr (Op == Opcode::bitwise_right_shift) {
    result = right < 64 ? x >> right : is_negative(x) ? T(-1) : T(0);
  }
  return result;
}

// An operand, as it is stored and in its lane type.
template <class T>
struct Number {
  __device__ Number(Word stored, DType type)
      : bits(stored), dtype(type), value(widen<T>(stored, type)) {}

  Word bits;
  DType dtype;
  T value;
};

template <class T>
__device__ Word next_after(const Number<T>& x, const Number<T>& y) {
  if (x.value != x.value) return x.bits;
  if (y.value != y.value || x.value == y.value) return y.bits;
  if (x.value == 0) return (y.bits & top_bit(y.dtype)) | 1;
  return (x.value < y.value) == (x.value > 0) ? x.bits + 1 : x.bits - 1;
}

// A NaN wins, and the second of two equals.
template <bool Least, class T>
__device__ bool first_wins(T x, T y) {
  return (Least ? x < y : x > y) || x != x;  // NOLINT(misc-redundant-expression)
}

// For every opcode but `load`, `constant` and `where`. `dtype` is the result's.
template <Opcode Op, class T>
__device__ Word operate(const Number<T>& x, [[maybe_unused]] const Number<T>& y,
                        [[maybe_unused]] DType dtype) {
  [[maybe_unused]] const Word sign = top_bit(x.dtype);
  if constexpr (Op == Opcode::cast) {
    return convert(x.value, x.dtype, dtype);
  } else if constexpr (Op == Opcode::equal || Op == Opcode::not_equal) {
    return (x.value == y.value) == (Op == Opcode::equal) ? 1 : 0;
  } else if constexpr (Op == Opcode::less || Op == Opcode::less_equal) {
    return (Op == Opcode::less ? x.value < y.value : x.value <= y.value) ? 1 : 0;
  } else if constexpr (Op == Opcode::minimum || Op == Opcode::maximum) {
    const bool first = first_wins < Op == Opcode::minimum > (x.value, y.value);
    if (dtype == DType::boolean) return (first ? x.bits : y.bits) != 0 ? 1 : 0;
    return first ? x.bits : y.bits;
  } else if constexpr (!is_real<T>) {
    return narrow(of_integers<Op>(x.value, y.value), dtype);
  } else if constexpr (Op == Opcode::negative || Op == Opcode::abs) {
    return Op == Opcode::abs ? x.bits & ~sign : x.bits ^ sign;
  } else if constexpr (Op == Opcode::copysign) {
    return (x.bits & ~sign) | (y.bits & sign);
  } else if constexpr (Op == Opcode::signbit) {
    return (x.bits & sign) != 0 ? 1 : 0;
  } else if constexpr (Op == Opcode::if_positive) {
    return x.value > 0 ? y.bits : 0;
  } else if constexpr (Op == Opcode::nextafter) {
    return next_after(x, y);
  } else {
    return narrow(of_reals<Op>(x.value, y.value), dtype);
  }
}

__device__ inline Word where(Word test, Word x, Word y) {
  return test != 0 ? x : y;
}

// Works on totals, which are the bits of a double for floats, or else of the lane type.
struct Reducer {
  Reduction reduction;
  DType dtype;

  __device__ Word identity() const {
    const bool real = is_floating(dtype);
    if (reduction == Reduction::sum) return 0;
    if (reduction == Reduction::product) return real ? same_bits<Word>(1.0) : 1;
    constexpr Word top = Word{1} << 63;
    constexpr Word infinity = Word{0x7FF} << 52;
    const Word highest = real ? infinity : has_signed_lanes(dtype) ? top - 1 : ~Word{0};
    return reduction == Reduction::minimum ? highest : real ? top | infinity : ~highest;
  }

  __device__ Word total_of(Word element) const {
    if (dtype == DType::float64) return element;
    if (is_floating(dtype)) return same_bits<Word, double>(widen<float>(element, dtype));
    if (has_signed_lanes(dtype)) return widen<int64_t>(element, dtype);
    return widen<uint64_t>(element, dtype);
  }

  __device__ Word element_of(Word total) const {
    if (is_floating(dtype)) return convert(same_bits<double>(total), DType::float64, dtype);
    return narrow(total, dtype);
  }

  __device__ Word operator()(Word left, Word right) const {
    if (is_floating(dtype)) return combine<double>(left, right);
    if (has_signed_lanes(dtype) && reduction >= Reduction::minimum) {
      return combine<int64_t>(left, right);
    }
    return combine<uint64_t>(left, right);
  }

  template <class T>
  __device__ Word combine(Word left, Word right) const {
    const T x = same_bits<T>(left);
    const T y = same_bits<T>(right);
    if (reduction == Reduction::sum) return same_bits<Word>(x + y);
    if (reduction == Reduction::product) return same_bits<Word>(x * y);
    const bool least = reduction == Reduction::minimum;
    return (least ? first_wins<true>(x, y) : first_wins<false>(x, y)) ? left : right;
  }
};

}  // namespace treadle::gpu::programs
