#pragma once

// Sums of products. Operands promote (see `result_type`) and may have any dtype but bool. Integers
// wrap around, and 16-bit floats add up in float32. All have gradients of any order, and no result
// depends on the number of threads.

#include <functional>
#include <string_view>

#include "treadle/tensor.h"
#include "treadle/views.h"

#pragma GCC visibility push(default)
namespace treadle {

// Multiplies the matrices in the last two axes; the other axes broadcast. A vector stands for one
// row on the left and for one column on the right, and the result lacks that axis.
Tensor matmul(const Tensor& left, const Tensor& right);
// NumPy's: sums over the last axis of `left` and the last but one of `right`, or its only one. A
// 0-d operand multiplies.
Tensor dot(const Tensor& left, const Tensor& right);
// Of two vectors.
Tensor outer(const Tensor& left, const Tensor& right);
// Dot products along `axis`, which must have one size in both. The other axes broadcast.
Tensor vecdot(const Tensor& left, const Tensor& right, int axis = -1);

// Sums over the last `axes` axes of `left` and the first of `right`.
Tensor tensordot(const Tensor& left, const Tensor& right, int axes = 2);
// Sums over each pair of `left_axes[i]` and `right_axes[i]`.
Tensor tensordot(const Tensor& left, const Tensor& right, const Shape& left_axes,
                 const Shape& right_axes);

// Einstein's summation, as in "bij,bjk->bik". Letters label axes, and "..." stands for any others.
// A letter repeated in one operand takes a diagonal, and an axis of size 1 broadcasts. Without "->"
// the result has the axes of "...", then the letters that appear once, in ASCII order.
Tensor einsum(std::string_view subscripts, const Tensors& operands);

// `einsum` of two operands of any dtype, with `combine` in place of the product and `reduce` in
// place of the sum. `combine` gets the operands lined up to broadcast, with the result's axes
// first.
Tensor contract(std::string_view subscripts, const Tensor& left, const Tensor& right,
                const std::function<Tensor(const Tensor&, const Tensor&)>& combine,
                const std::function<Tensor(const Tensor&, const Axes&)>& reduce);

}  // namespace treadle
#pragma GCC visibility pop
