#pragma once

// Element-wise ops for gradient rules and layers, beyond the public ones.

#include <functional>

#include "treadle/elementwise.h"

namespace treadle {

// `value` where `gate` is above zero, and zero elsewhere.
Tensor if_positive(const Tensor& gate, const Tensor& value);
// Integers and bools as float32; floats as they are.
Tensor as_floating(const Tensor& x);
// Sums over the axes that broadcasting `shape` to x's would add or stretch.
Tensor sum_to(const Tensor& x, const Shape& shape);

// A view of `x` by `take`, which makes it with Tensor::as_strided from any tensor of x's shape, and
// shows no element twice. Its gradient is zero but for that view.
Tensor partial_view(std::string_view name, const Tensor& x,
                    const std::function<Tensor(const Tensor&)>& take);

}  // namespace treadle
