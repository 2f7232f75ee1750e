#include <numbers>

#include "ops/elements/map.h"

namespace treadle {
namespace {

using namespace elements;
using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;

Tensor real(Opcode opcode, const Tensor& x, Reads reads, Tensor (*rule)(const Point&)) {
  return map({opcode, Domain::reals, {Partial{reads, rule}}}, x);
}

Tensor nonzero_or_one(const Tensor& x) {
  return where(equal(x, 0), 1, x);
}

// exp(own) / (exp(own) + exp(other)), which is a half if both are the same infinity.
Tensor share_of_sum(const Tensor& own, const Tensor& other) {
  return sigmoid(where(logical_and(isinf(own), equal(own, other)), 0, own - other));
}

}  // namespace

Tensor sqrt(const Tensor& x) {
  return real(Opcode::sqrt, x, y, [](const Point& p) { return p.g / (2 * p.y); });
}

Tensor rsqrt(const Tensor& x) {
  return 1 / sqrt(x);
}

Tensor exp(const Tensor& x) {
  return real(Opcode::exp, x, y, [](const Point& p) { return p.g * p.y; });
}

Tensor exp2(const Tensor& x) {
  return real(Opcode::exp2, x, y, [](const Point& p) { return p.g * (p.y * ln2); });
}

Tensor expm1(const Tensor& x) {
  return real(Opcode::expm1, x, a, [](const Point& p) { return p.g * exp(p.a); });
}

Tensor log(const Tensor& x) {
  return real(Opcode::log, x, a, [](const Point& p) { return p.g / p.a; });
}

Tensor log2(const Tensor& x) {
  return real(Opcode::log2, x, a, [](const Point& p) { return p.g / (p.a * ln2); });
}

Tensor log10(const Tensor& x) {
  return real(Opcode::log10, x, a, [](const Point& p) { return p.g / (p.a * ln10); });
}

Tensor log1p(const Tensor& x) {
  return real(Opcode::log1p, x, a, [](const Point& p) { return p.g / (1 + p.a); });
}

Tensor sin(const Tensor& x) {
  return real(Opcode::sin, x, a, [](const Point& p) { return p.g * cos(p.a); });
}

Tensor cos(const Tensor& x) {
  return real(Opcode::cos, x, a, [](const Point& p) { return -p.g * sin(p.a); });
}

Tensor tan(const Tensor& x) {
  return real(Opcode::tan, x, y, [](const Point& p) { return p.g * (1 + p.y * p.y); });
}

Tensor asin(const Tensor& x) {
  return real(Opcode::asin, x, a, [](const Point& p) { return p.g / sqrt(1 - p.a * p.a); });
}

Tensor acos(const Tensor& x) {
  return real(Opcode::acos, x, a, [](const Point& p) { return -p.g / sqrt(1 - p.a * p.a); });
}

Tensor atan(const Tensor& x) {
  return real(Opcode::atan, x, a, [](const Point& p) { return p.g / (1 + p.a * p.a); });
}

Tensor sinh(const Tensor& x) {
  return real(Opcode::sinh, x, a, [](const Point& p) { return p.g * cosh(p.a); });
}

Tensor cosh(const Tensor& x) {
  return real(Opcode::cosh, x, a, [](const Point& p) { return p.g * sinh(p.a); });
}

Tensor tanh(const Tensor& x) {
  return real(Opcode::tanh, x, y, [](const Point& p) { return p.g * (1 - p.y * p.y); });
}

Tensor asinh(const Tensor& x) {
  return real(Opcode::asinh, x, a, [](const Point& p) { return p.g / hypot(p.a, 1); });
}

Tensor acosh(const Tensor& x) {
  return real(Opcode::acosh, x, a, [](const Point& p) { return p.g / sqrt(p.a * p.a - 1); });
}

Tensor atanh(const Tensor& x) {
  return real(Opcode::atanh, x, a, [](const Point& p) { return p.g / (1 - p.a * p.a); });
}

Tensor erf(const Tensor& x) {
  return real(Opcode::erf, x, a,
              [](const Point& p) { return p.g * (2 * inv_sqrtpi * exp(-p.a * p.a)); });
}

Tensor sigmoid(const Tensor& x) {
  return real(Opcode::sigmoid, x, y, [](const Point& p) { return p.g * (p.y * (1 - p.y)); });
}

Tensor atan2(Operand y, Operand x) {
  constexpr Partial first{a_b, [](const Point& p) { return p.g * p.b / (p.a * p.a + p.b * p.b); }};
  constexpr Partial second{a_b,
                           [](const Point& p) { return -p.g * p.a / (p.a * p.a + p.b * p.b); }};
  return map({Opcode::atan2, Domain::reals, {first, second}}, y, x);
}

Tensor hypot(Operand left, Operand right) {
  constexpr Partial first{a_y, [](const Point& p) { return p.g * p.a / nonzero_or_one(p.y); }};
  constexpr Partial second{b_y, [](const Point& p) { return p.g * p.b / nonzero_or_one(p.y); }};
  return map({Opcode::hypot, Domain::reals, {first, second}}, left, right);
}

Tensor logaddexp(Operand left, Operand right) {
  constexpr Partial first{a_b, [](const Point& p) { return p.g * share_of_sum(p.a, p.b); }};
  constexpr Partial second{a_b, [](const Point& p) { return p.g * share_of_sum(p.b, p.a); }};
  return map({Opcode::logaddexp, Domain::reals, {first, second}}, left, right);
}

Tensor copysign(Operand magnitude, Operand sign) {
  constexpr Partial first{
      a_y, [](const Point& p) { return p.g * treadle::sign(p.a) * treadle::sign(p.y); }};
  return map({Opcode::copysign, Domain::reals, {first}}, magnitude, sign);
}

Tensor nextafter(Operand from, Operand toward) {
  return map({Opcode::nextafter, Domain::reals, {unchanged}}, from, toward);
}

}  // namespace treadle
