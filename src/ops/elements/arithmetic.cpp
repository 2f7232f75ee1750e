#include "ops/door.h"
#include "ops/elements/map.h"

namespace treadle {
namespace {

using namespace elements;

constexpr Partial negated{nothing, [](const Point& p) { return -p.g; }};

constexpr ElementFunction addition{Opcode::add, Domain::numbers, {unchanged, unchanged}};
constexpr ElementFunction subtraction{Opcode::subtract, Domain::numbers, {unchanged, negated}};
constexpr ElementFunction multiplication{Opcode::multiply,
                                         Domain::numbers,
                                         {Partial{b, [](const Point& p) { return p.g * p.b; }},
                                          Partial{a, [](const Point& p) { return p.g * p.a; }}}};
constexpr ElementFunction division{
    Opcode::divide,
    Domain::reals,
    {Partial{b, [](const Point& p) { return p.g / p.b; }},
     Partial{a_b, [](const Point& p) { return -p.g * (p.a / p.b / p.b); }}}};

// Bools add as `or` and multiply as `and`.
const ElementFunction& adding(const Operand& left, const Operand& right) {
  static constexpr ElementFunction either{Opcode::maximum, Domain::anything, {}, "add"};
  return result_type(left, right) == DType::boolean ? either : addition;
}

const ElementFunction& multiplying(const Operand& left, const Operand& right) {
  static constexpr ElementFunction both{Opcode::minimum, Domain::anything, {}, "multiply"};
  return result_type(left, right) == DType::boolean ? both : multiplication;
}

Tensor rounded(Opcode opcode, const Tensor& x) {
  return is_floating(x.dtype()) ? map({opcode}, x) : copy(x);
}

// The gradient of the larger of two, for the one called `own`.
Tensor share_of_larger(const Tensor& g, const Tensor& own, const Tensor& other) {
  return where(less(own, other), 0, where(equal(own, other), g * 0.5, g));
}

Tensor gradient_of_base(const Point& p) {
  if (p.b_number != nullptr) {
    const auto exponent = p.b_number->as<double>();
    return exponent == 0 ? Tensor() : p.g * (exponent * pow(p.a, exponent - 1));
  }
  // 0⁰ is taken as flat.
  return p.g * (p.b * pow(where(logical_or(p.a, p.b), p.a, 1), p.b - 1));
}

Tensor gradient_of_exponent(const Point& p) {
  return p.g * (p.y * log(where(equal(p.a, 0), 1, p.a)));
}

// Whether a bound lies beyond every value of x's integer dtype, on the side given by its sign.
bool is_beyond(const Operand& bound, const Tensor& x, int side) {
  return bound.tensor() == nullptr && !fits(bound.scalar(), result_type(x, bound)) &&
         bound.scalar().as<double>() * side > 0;
}

}  // namespace

Tensor astype(const Tensor& x, DType dtype) {
  require_defined(x, "astype");
  return x.dtype() == dtype ? x : convert("astype", x, {x.shape(), dtype, order_of(x)});
}

Tensor copy(const Tensor& x) {
  return convert("copy", x, {x.shape(), x.dtype()});
}

Tensor contiguous(const Tensor& x) {
  return x.defined() && x.is_contiguous() ? x : copy(x);
}

Tensor as_floating(const Tensor& x) {
  return is_floating(x.dtype()) ? x : astype(x, DType::float32);
}

Tensor negative(const Tensor& x) {
  return map({Opcode::negative, Domain::numbers, {negated}}, x);
}

Tensor abs(const Tensor& x) {
  constexpr Partial partial{a, [](const Point& p) { return p.g * sign(p.a); }};
  return map({Opcode::abs, Domain::numbers, {partial}}, x);
}

Tensor sign(const Tensor& x) {
  return map({Opcode::sign, Domain::numbers}, x);
}

Tensor square(const Tensor& x) {
  return x * x;
}

Tensor reciprocal(const Tensor& x) {
  return 1 / x;
}

Tensor floor(const Tensor& x) {
  return rounded(Opcode::floor, x);
}

Tensor ceil(const Tensor& x) {
  return rounded(Opcode::ceil, x);
}

Tensor trunc(const Tensor& x) {
  return rounded(Opcode::trunc, x);
}

Tensor round(const Tensor& x) {
  return rounded(Opcode::round, x);
}

Tensor add(Operand left, Operand right) {
  return map(adding(left, right), left, right);
}

Tensor subtract(Operand left, Operand right) {
  return map(subtraction, left, right);
}

Tensor multiply(Operand left, Operand right) {
  return map(multiplying(left, right), left, right);
}

Tensor divide(Operand left, Operand right) {
  return map(division, left, right);
}

Tensor floor_divide(Operand left, Operand right) {
  return map({Opcode::floor_divide, Domain::numbers}, left, right);
}

Tensor remainder(Operand left, Operand right) {
  constexpr Partial divisor{a_b, [](const Point& p) { return -p.g * floor_divide(p.a, p.b); }};
  return map({Opcode::remainder, Domain::numbers, {unchanged, divisor}}, left, right);
}

Tensor fmod(Operand left, Operand right) {
  constexpr Partial divisor{a_b, [](const Point& p) { return -p.g * trunc(p.a / p.b); }};
  return map({Opcode::fmod, Domain::numbers, {unchanged, divisor}}, left, right);
}

Tensor pow(Operand base, Operand exponent) {
  const Tensor* x = base.tensor();
  if (x != nullptr && is_floating(x->dtype()) && exponent.tensor() == nullptr) {
    const auto power = exponent.scalar().as<double>();
    if (power == 1) return copy(*x);
    if (power == 2) return *x * *x;
    if (power == 3 && size_of(x->dtype()) > 2) return *x * *x * *x;
  }
  return map({Opcode::pow,
              Domain::numbers,
              {Partial{a_b, gradient_of_base}, Partial{a_y, gradient_of_exponent}}},
             base, exponent);
}

Tensor minimum(Operand left, Operand right) {
  constexpr Partial first{a_b, [](const Point& p) { return share_of_larger(p.g, p.b, p.a); }};
  constexpr Partial second{a_b, [](const Point& p) { return share_of_larger(p.g, p.a, p.b); }};
  return map({Opcode::minimum, Domain::anything, {first, second}}, left, right);
}

Tensor maximum(Operand left, Operand right) {
  constexpr Partial first{a_b, [](const Point& p) { return share_of_larger(p.g, p.a, p.b); }};
  constexpr Partial second{a_b, [](const Point& p) { return share_of_larger(p.g, p.b, p.a); }};
  return map({Opcode::maximum, Domain::anything, {first, second}}, left, right);
}

Tensor clip(const Tensor& x, std::optional<Operand> lowest, std::optional<Operand> highest) {
  constexpr Partial below{a_b, [](const Point& p) { return where(less(p.a, p.b), p.g, 0); }};
  constexpr Partial not_below{a_b, [](const Point& p) { return where(less(p.a, p.b), 0, p.g); }};
  constexpr Partial above{a_b, [](const Point& p) { return where(less(p.b, p.a), p.g, 0); }};
  constexpr Partial not_above{a_b, [](const Point& p) { return where(less(p.b, p.a), 0, p.g); }};
  if (lowest && is_beyond(*lowest, x, -1)) lowest.reset();
  if (highest && is_beyond(*highest, x, 1)) highest.reset();
  if (!lowest && !highest) return copy(x);
  Tensor result = x;
  if (lowest) result = map({Opcode::maximum, {}, {not_below, below}, "clip"}, result, *lowest);
  if (highest) result = map({Opcode::minimum, {}, {not_above, above}, "clip"}, result, *highest);
  return result;
}

Tensor where(const Tensor& condition, Operand chosen, Operand otherwise) {
  constexpr Partial first{a, [](const Point& p) { return where(p.a, p.g, 0); }};
  constexpr Partial second{a, [](const Point& p) { return where(p.a, 0, p.g); }};
  return map({Opcode::where, Domain::anything, {Partial{}, first, second}}, condition, chosen,
             otherwise);
}

Tensor relu(const Tensor& x) {
  constexpr Partial partial{y, [](const Point& p) { return if_positive(p.y, p.g); }};
  return map({Opcode::maximum, Domain::numbers, {partial}, "relu"}, x, false);
}

Tensor if_positive(const Tensor& gate, const Tensor& value) {
  constexpr Partial partial{a, [](const Point& p) { return if_positive(p.a, p.g); }};
  return map({Opcode::if_positive, Domain::reals, {Partial{}, partial}}, gate, value);
}

Tensor& operator+=(Tensor& target, Operand value) {
  return update(adding(target, value), target, value);
}

Tensor& operator-=(Tensor& target, Operand value) {
  return update(subtraction, target, value);
}

Tensor& operator*=(Tensor& target, Operand value) {
  return update(multiplying(target, value), target, value);
}

Tensor& operator/=(Tensor& target, Operand value) {
  return update(division, target, value);
}

Tensor operator-(const Tensor& x) {
  return negative(x);
}

Tensor operator+(Operand left, Operand right) {
  return add(left, right);
}

Tensor operator-(Operand left, Operand right) {
  return subtract(left, right);
}

Tensor operator*(Operand left, Operand right) {
  return multiply(left, right);
}

Tensor operator/(Operand left, Operand right) {
  return divide(left, right);
}

}  // namespace treadle
