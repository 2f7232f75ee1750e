#pragma once

// Element-wise ops for gradient rules and layers, beyond the public ones.

#include <functional>

#include "treadle/elementwise.h"

namespace treadle {

// `value` where `gate` is above zero, and zero elsewhere.
Tensor if_positive(const Tensor& gate, const Tensor& value);
// 0 where `x` is, and elsewhere `function` of it. The function is never given a zero, where a root
// or a reciprocal would make the gradient NaN.
template <class Function>
Tensor zero_at_zero(const Tensor& x, const Function& function) {
  const Tensor zero = equal(x, 0);
  return where(zero, 0, function(where(zero, 1, x)));
}
// Integers and bools as float32; floats as they are.
Tensor as_floating(const Tensor& x);
// Sums over the axes that broadcasting `shape` to x's would add or stretch.
Tensor sum_to(const Tensor& x, const Shape& shape);

// A view of `x` by `take`, which makes it with Tensor::as_strided from any tensor of x's shape, and
// shows no element twice. Its gradient is zero but for that view.
Tensor partial_view(std::string_view name, const Tensor& x,
                    const std::function<Tensor(const Tensor&)>& take);

}  // namespace treadle
