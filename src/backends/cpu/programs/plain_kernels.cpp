// The interpreter's steps on float64 and integer lanes, and those that call libm. They are compiled
// once, for the baseline instruction set.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "backends/cpu/programs/step.h"
#include "core/float16.h"

namespace treadle::cpu::programs {
namespace {

// A cheap function runs on whole granules, which compilers turn into SIMD code, so it must be
// defined for any bits. A costly one sees only the real elements.
enum class Cost : uint8_t { cheap, costly };

template <Cost Price, class Function, class... Operands, size_t... Index>
void map(const Step& step, const Stream* values, int64_t count, std::index_sequence<Index...>) {
  using Result = std::invoke_result_t<Function, Operands...>;
  const Stream streams[] = {values[step.operands[Index]]...};
  auto* result = values[step.result].at<Result>(0);
  for (int64_t start = 0; start < count; start += granule) {
    const int64_t length = Price == Cost::cheap && count > 1 ? granule : count - start;
    const auto compute = [&](int64_t i) {
      result[start + i] = Function{}(streams[Index].template at<Operands>(start)[i]...);
    };
    if (Price == Cost::cheap && length == granule) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
      for (int64_t i = 0; i < granule; ++i) compute(i);
    } else {
      for (int64_t i = 0; i < std::min(length, granule); ++i) compute(i);
    }
  }
}

template <Cost Price, class Function, class... Operands>
void map(const Step& step, const Stream* values, int64_t count) {
  map<Price, Function, Operands...>(step, values, count, std::index_sequence_for<Operands...>{});
}

// These turn a lambda into a kernel whose operands have the lambda's parameter types.
template <Cost Price, class Function, class Result, class... Operands>
Kernel kernel_of(Result (Function::* /*call*/)(Operands...) const) {
  return &map<Price, Function, Operands...>;
}

template <class Function>
Kernel cheap(Function /*function*/) {
  return kernel_of<Cost::cheap>(&Function::operator());
}

template <class Function>
Kernel costly(Function /*function*/) {
  return kernel_of<Cost::costly>(&Function::operator());
}

template <class T>
Kernel comparing_kernel(Opcode opcode) {
  switch (opcode) {
    case Opcode::equal:
      return cheap([](T x, T y) { return x == y ? 1.0F : 0.0F; });
    case Opcode::not_equal:
      return cheap([](T x, T y) { return x != y ? 1.0F : 0.0F; });
    case Opcode::less:
      return cheap([](T x, T y) { return x < y ? 1.0F : 0.0F; });
    case Opcode::less_equal:
      return cheap([](T x, T y) { return x <= y ? 1.0F : 0.0F; });
    case Opcode::minimum:
      return cheap([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case Opcode::maximum:
      return cheap([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    default:
      return cheap([](float test, T x, T y) { return test != 0 ? x : y; });
  }
}

template <class T>
T float_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(T{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Agrees with the remainder, where floor(x / y) would not after rounding.
template <class T>
T float_floor_divide(T x, T y) {
  if (y == 0) return x / y;
  const T rest = std::fmod(x, y);
  T quotient = (x - rest) / y;
  if (rest != 0 && (rest < 0) != (y < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, x / y);
  const T whole = std::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

// A schedule turns constant squares and cubes into products, and this must agree with it.
template <class T>
T float_pow(T x, T y) {
  if (y == 2) return x * x;
  return y == 3 ? x * x * x : std::pow(x, y);
}

template <uint16_t (*Narrow)(float), float (*Widen)(uint16_t)>
float next_16_bit(float x, float y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  if (x == y) return y;
  if (x == 0) return std::copysign(Widen(1), y);
  return Widen(Narrow(x) + ((x < y) == (x > 0) ? 1 : -1));
}

#define TREADLE_UNARY_LIBM(name) \
  case Opcode::name:             \
    return costly([](T x) { return std::name(x); });
#define TREADLE_BINARY_LIBM(name) \
  case Opcode::name:              \
    return costly([](T x, T y) { return std::name(x, y); });

template <class T>
Kernel libm_kernel(Opcode opcode) {
  switch (opcode) {
    // clang-format off
    TREADLE_UNARY_LIBM(log10) TREADLE_UNARY_LIBM(tan)
    TREADLE_UNARY_LIBM(asin) TREADLE_UNARY_LIBM(acos) TREADLE_UNARY_LIBM(atan)
    TREADLE_UNARY_LIBM(sinh) TREADLE_UNARY_LIBM(cosh)
    TREADLE_UNARY_LIBM(asinh) TREADLE_UNARY_LIBM(acosh) TREADLE_UNARY_LIBM(atanh)
    TREADLE_BINARY_LIBM(fmod) TREADLE_BINARY_LIBM(atan2) TREADLE_BINARY_LIBM(hypot)
    TREADLE_BINARY_LIBM(nextafter)
      // clang-format on
      case Opcode::floor_divide:
    return costly([](T x, T y) { return float_floor_divide(x, y); });
  case Opcode::remainder:
    return costly([](T x, T y) { return float_remainder(x, y); });
  case Opcode::pow:
    return costly([](T x, T y) { return float_pow(x, y); });
    default : return nullptr;
  }
}

double sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

double logaddexp(double x, double y) {
  if (x == y) return x + std::numbers::ln2;
  return std::max(x, y) + std::log1p(std::exp(-std::abs(x - y)));
}

Kernel float64_kernel(Opcode opcode) {
  using T = double;
  switch (opcode) {
    // clang-format off
    TREADLE_UNARY_LIBM(floor) TREADLE_UNARY_LIBM(ceil) TREADLE_UNARY_LIBM(trunc)
    TREADLE_UNARY_LIBM(sqrt) TREADLE_UNARY_LIBM(erf)
    TREADLE_UNARY_LIBM(exp) TREADLE_UNARY_LIBM(exp2) TREADLE_UNARY_LIBM(expm1)
    TREADLE_UNARY_LIBM(log) TREADLE_UNARY_LIBM(log2) TREADLE_UNARY_LIBM(log1p)
    TREADLE_UNARY_LIBM(sin) TREADLE_UNARY_LIBM(cos) TREADLE_UNARY_LIBM(tanh)
      // clang-format on
      case Opcode::round:
    return costly([](T x) { return std::rint(x); });
  case Opcode::sigmoid:
    return costly([](T x) { return sigmoid(x); });
  case Opcode::logaddexp:
    return costly([](T x, T y) { return logaddexp(x, y); });
  case Opcode::negative:
    return cheap([](T x) { return -x; });
  case Opcode::abs:
    return cheap([](T x) { return std::abs(x); });
  case Opcode::sign:
    return cheap([](T x) { return std::abs(x) > 0 ? std::copysign(1.0, x) : std::abs(x); });
  case Opcode::add:
    return cheap([](T x, T y) { return x + y; });
  case Opcode::subtract:
    return cheap([](T x, T y) { return x - y; });
  case Opcode::multiply:
    return cheap([](T x, T y) { return x * y; });
  case Opcode::divide:
    return cheap([](T x, T y) { return x / y; });
  case Opcode::copysign:
    return cheap([](T x, T y) { return std::copysign(x, y); });
  case Opcode::if_positive:
    return cheap([](T x, T y) { return x > 0 ? y : 0.0; });
  case Opcode::signbit:
    return cheap([](T x) { return std::signbit(x) ? 1.0F : 0.0F; });
    default : const Kernel kernel = libm_kernel<T>(opcode);
    return kernel != nullptr ? kernel : comparing_kernel<T>(opcode);
  }
}

#undef TREADLE_UNARY_LIBM
#undef TREADLE_BINARY_LIBM

uint64_t wrapping_pow(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

// Also right for signed integers, unless `signed_kernel` has the opcode.
Kernel unsigned_kernel(Opcode opcode) {
  using T = uint64_t;
  switch (opcode) {
    case Opcode::negative:
      return cheap([](T x) { return -x; });
    case Opcode::abs:
      return cheap([](T x) { return x; });
    case Opcode::sign:
      return cheap([](T x) { return std::min<T>(x, 1); });
    case Opcode::add:
      return cheap([](T x, T y) { return x + y; });
    case Opcode::subtract:
      return cheap([](T x, T y) { return x - y; });
    case Opcode::multiply:
      return cheap([](T x, T y) { return x * y; });
    case Opcode::floor_divide:
      return costly([](T x, T y) { return y == 0 ? 0 : x / y; });
    case Opcode::remainder:
    case Opcode::fmod:
      return costly([](T x, T y) { return y == 0 ? 0 : x % y; });
    case Opcode::pow:
      return costly([](T x, T y) { return wrapping_pow(x, y); });
    case Opcode::bitwise_invert:
      return cheap([](T x) { return ~x; });
    case Opcode::bitwise_and:
      return cheap([](T x, T y) { return x & y; });
    case Opcode::bitwise_or:
      return cheap([](T x, T y) { return x | y; });
    case Opcode::bitwise_xor:
      return cheap([](T x, T y) { return x ^ y; });
    case Opcode::bitwise_left_shift:
      return cheap([](T x, T y) { return y < 64 ? x << y : 0; });
    case Opcode::bitwise_right_shift:
      return cheap([](T x, T y) { return y < 64 ? x >> y : 0; });
    default:
      return comparing_kernel<T>(opcode);
  }
}

int64_t wrapping_negative(int64_t x) {
  return static_cast<int64_t>(-static_cast<uint64_t>(x));
}

// The lowest integer would trap on -1.
int64_t truncated_remainder(int64_t x, int64_t y) {
  return y == 0 || y == -1 ? 0 : x % y;
}

Kernel signed_kernel(Opcode opcode) {
  using T = int64_t;
  switch (opcode) {
    case Opcode::abs:
      return cheap([](T x) { return x < 0 ? wrapping_negative(x) : x; });
    case Opcode::sign:
      return cheap([](T x) -> T { return std::clamp<T>(x, -1, 1); });
    case Opcode::floor_divide:
      return costly([](T x, T y) -> T {
        if (y == 0 || y == -1) return y == 0 ? 0 : wrapping_negative(x);
        return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
      });
    case Opcode::remainder:
      return costly([](T x, T y) {
        const T rest = truncated_remainder(x, y);
        return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
      });
    case Opcode::fmod:
      return costly([](T x, T y) { return truncated_remainder(x, y); });
    case Opcode::pow:
      return costly([](T x, T y) { return y < 0 && x != 1 && x != -1 ? 0 : wrapping_pow(x, y); });
    case Opcode::bitwise_right_shift:
      return cheap([](T x, uint64_t y) { return x >> std::min<uint64_t>(y, 63); });
    case Opcode::less:
    case Opcode::less_equal:
    case Opcode::minimum:
    case Opcode::maximum:
      return comparing_kernel<T>(opcode);
    default:
      return unsigned_kernel(opcode);
  }
}

template <class Integer, class Float>
Integer saturate(Float x) {
  using Limits = std::numeric_limits<Integer>;
  if (x >= static_cast<Float>(Limits::max())) return Limits::max();
  if (x <= static_cast<Float>(Limits::min())) return Limits::min();
  return std::isnan(x) ? 0 : static_cast<Integer>(x);
}

template <class From>
Kernel conversion_from(DType to) {
  if (to == DType::float32) return cheap([](From x) { return static_cast<float>(x); });
  if (to == DType::float64) return cheap([](From x) { return static_cast<double>(x); });
  if constexpr (std::is_integral_v<From>) {
    return cheap([](From x) { return static_cast<int64_t>(x); });
  } else {
    if (to == DType::uint64) return costly([](From x) { return saturate<uint64_t>(x); });
    return costly([](From x) { return saturate<int64_t>(x); });
  }
}

}  // namespace

Kernel plain_kernel(Opcode opcode, DType dtype) {
  if (opcode == Opcode::nextafter && dtype == DType::float16) {
    return costly(
        [](float x, float y) { return next_16_bit<float_to_float16, float16_to_float>(x, y); });
  }
  if (opcode == Opcode::nextafter && dtype == DType::bfloat16) {
    return costly(
        [](float x, float y) { return next_16_bit<float_to_bfloat16, bfloat16_to_float>(x, y); });
  }
  const DType lanes = lane_type(dtype);
  if (lanes == DType::float32) return libm_kernel<float>(opcode);
  if (lanes == DType::float64) return float64_kernel(opcode);
  return lanes == DType::int64 ? signed_kernel(opcode) : unsigned_kernel(opcode);
}

Kernel plain_conversion(DType from, DType to) {
  switch (from) {
      // clang-format off
    case DType::int8: return conversion_from<int8_t>(to);
    case DType::int16: return conversion_from<int16_t>(to);
    case DType::int32: return conversion_from<int32_t>(to);
    case DType::int64: return conversion_from<int64_t>(to);
    case DType::uint8: return conversion_from<uint8_t>(to);
    case DType::uint16: return conversion_from<uint16_t>(to);
    case DType::uint32: return conversion_from<uint32_t>(to);
    case DType::uint64: return conversion_from<uint64_t>(to);
    case DType::float64: return conversion_from<double>(to);
    default: return conversion_from<float>(to);
      // clang-format on
  }
}

Kernel plain_wrapping(DType to) {
  if (size_of(to) == 1) return cheap([](uint64_t x) { return static_cast<uint8_t>(x); });
  if (size_of(to) == 2) return cheap([](uint64_t x) { return static_cast<uint16_t>(x); });
  return cheap([](uint64_t x) { return static_cast<uint32_t>(x); });
}

Kernel plain_rounding_to_odd() {
  return costly([](double x) {
    const auto nearest = static_cast<float>(x);
    if (nearest == x || std::isnan(x)) return nearest;
    const uint32_t overshoot = std::abs(nearest) > std::abs(x) ? 1 : 0;
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1);
  });
}

}  // namespace treadle::cpu::programs
