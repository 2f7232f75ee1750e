#pragma once

// Functions of each element. Operands broadcast and promote (see `result_type`). Functions of real
// numbers, `divide` among them, turn integers into float32. Integers wrap around, and dividing one
// by zero gives zero. All have gradients of any order.

#include <optional>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// `x` itself if it has that dtype. Floats are truncated, and saturate at 64 bits; NaN gives 0.
Tensor astype(const Tensor& x, DType dtype);
// A contiguous copy.
Tensor copy(const Tensor& x);
// `x` itself if it is contiguous, else a copy.
Tensor contiguous(const Tensor& x);

Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor round(const Tensor& x);  // ties to even

Tensor add(Operand left, Operand right);
Tensor subtract(Operand left, Operand right);
Tensor multiply(Operand left, Operand right);
Tensor divide(Operand left, Operand right);
Tensor floor_divide(Operand left, Operand right);
Tensor remainder(Operand left, Operand right);  // has the sign of `right`
Tensor fmod(Operand left, Operand right);       // has the sign of `left`
Tensor pow(Operand base, Operand exponent);
// These pass NaN on. A tie shares the gradient equally.
Tensor minimum(Operand left, Operand right);
Tensor maximum(Operand left, Operand right);
// The gradient goes to `x` wherever it lies within the bounds, or on one.
Tensor clip(const Tensor& x, std::optional<Operand> lowest, std::optional<Operand> highest);
Tensor where(const Tensor& condition, Operand chosen, Operand otherwise);

Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor atan2(Operand y, Operand x);
Tensor hypot(Operand left, Operand right);
Tensor logaddexp(Operand left, Operand right);
Tensor copysign(Operand magnitude, Operand sign);
Tensor nextafter(Operand from, Operand toward);

Tensor equal(Operand left, Operand right);
Tensor not_equal(Operand left, Operand right);
Tensor less(Operand left, Operand right);
Tensor less_equal(Operand left, Operand right);
Tensor greater(Operand left, Operand right);
Tensor greater_equal(Operand left, Operand right);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor signbit(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor logical_and(Operand left, Operand right);
Tensor logical_or(Operand left, Operand right);
Tensor logical_xor(Operand left, Operand right);

// Of integers and bools. A shift that is negative or at least the width moves every bit out.
Tensor bitwise_invert(const Tensor& x);
Tensor bitwise_and(Operand left, Operand right);
Tensor bitwise_or(Operand left, Operand right);
Tensor bitwise_xor(Operand left, Operand right);
Tensor bitwise_left_shift(Operand left, Operand right);
Tensor bitwise_right_shift(Operand left, Operand right);

// Writes `value`, broadcast and converted, into the memory of `target`; the two may overlap.
//
// If either needs a gradient, the write is differentiable, and then `target` must be the only
// tensor over its memory and not a leaf: otherwise a GradientError says what would be spoiled.
void assign(Tensor& target, Operand value);
void assign(Tensor&& view, Operand value);

// In place, under the rules of `assign`. The result must be of the target's kind and shape.
Tensor& operator+=(Tensor& target, Operand value);
Tensor& operator-=(Tensor& target, Operand value);
Tensor& operator*=(Tensor& target, Operand value);
Tensor& operator/=(Tensor& target, Operand value);

Tensor operator-(const Tensor& x);
Tensor operator+(Operand left, Operand right);
Tensor operator-(Operand left, Operand right);
Tensor operator*(Operand left, Operand right);
Tensor operator/(Operand left, Operand right);

}  // namespace treadle
#pragma GCC visibility pop
