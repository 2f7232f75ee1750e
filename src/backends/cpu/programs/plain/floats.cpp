// The interpreter's steps on float64 lanes, and those on float32 lanes that have no SIMD kernel.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/programs/plain/map.h"
#include "core/float16.h"

namespace treadle::cpu::programs {
namespace {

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
    return costly([](T x) { return std::name(x); })
#define TREADLE_BINARY_LIBM(name) \
  case Opcode::name:              \
    return costly([](T x, T y) { return std::name(x, y); })

template <class T>
Kernel libm_kernel(Opcode opcode) {
  switch (opcode) {
    TREADLE_UNARY_LIBM(log10);
    TREADLE_UNARY_LIBM(tan);
    TREADLE_UNARY_LIBM(asin);
    TREADLE_UNARY_LIBM(acos);
    TREADLE_UNARY_LIBM(atan);
    TREADLE_UNARY_LIBM(sinh);
    TREADLE_UNARY_LIBM(cosh);
    TREADLE_UNARY_LIBM(asinh);
    TREADLE_UNARY_LIBM(acosh);
    TREADLE_UNARY_LIBM(atanh);
    TREADLE_BINARY_LIBM(fmod);
    TREADLE_BINARY_LIBM(atan2);
    TREADLE_BINARY_LIBM(hypot);
    TREADLE_BINARY_LIBM(nextafter);
    case Opcode::floor_divide:
      return costly([](T x, T y) { return float_floor_divide(x, y); });
    case Opcode::remainder:
      return costly([](T x, T y) { return float_remainder(x, y); });
    case Opcode::pow:
      return costly([](T x, T y) { return float_pow(x, y); });
    default:
      return nullptr;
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
    TREADLE_UNARY_LIBM(floor);
    TREADLE_UNARY_LIBM(ceil);
    TREADLE_UNARY_LIBM(trunc);
    TREADLE_UNARY_LIBM(sqrt);
    TREADLE_UNARY_LIBM(erf);
    TREADLE_UNARY_LIBM(exp);
    TREADLE_UNARY_LIBM(exp2);
    TREADLE_UNARY_LIBM(expm1);
    TREADLE_UNARY_LIBM(log);
    TREADLE_UNARY_LIBM(log2);
    TREADLE_UNARY_LIBM(log1p);
    TREADLE_UNARY_LIBM(sin);
    TREADLE_UNARY_LIBM(cos);
    TREADLE_UNARY_LIBM(tanh);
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
    default:
      const Kernel kernel = libm_kernel<T>(opcode);
      return kernel != nullptr ? kernel : comparing_kernel<T>(opcode);
  }
}

#undef TREADLE_UNARY_LIBM
#undef TREADLE_BINARY_LIBM

}  // namespace

Kernel plain_float_kernel(Opcode opcode, DType dtype) {
  if (opcode == Opcode::nextafter && dtype == DType::float16) {
    return costly(
        [](float x, float y) { return next_16_bit<float_to_float16, float16_to_float>(x, y); });
  }
  if (opcode == Opcode::nextafter && dtype == DType::bfloat16) {
    return costly(
        [](float x, float y) { return next_16_bit<float_to_bfloat16, bfloat16_to_float>(x, y); });
  }
  return dtype == DType::float64 ? float64_kernel(opcode) : libm_kernel<float>(opcode);
}

}  // namespace treadle::cpu::programs
