#pragma once

// The primitives under indexing. Index tensors hold integers of any dtype, and may lie on the CPU.

#include <functional>
#include <string_view>

#include "backends/indexing_kernels.h"

namespace treadle {

// For indices that are known to be within range. A GPU is waited for only to check them.
inline constexpr IndexMode unchecked_indices = IndexMode::clip;

// Selects along `axis` of a tensor of that rank, with the other axes running along those of `shape`
// from `first` on.
Selection selection_along(std::string_view op, const Shape& shape, int rank, int axis,
                          IndexMode mode, int first = 0);

Tensor gather(const Tensor& x, const Selection& selection, const Tensors& indices);
// A copy of `base` with `values` written to the selection. They have its dtype, and broadcast.
Tensor scatter(const Tensor& base, const Selection& selection, const Tensors& indices,
               const Tensor& values, Write write);
// The same in place, where no gradient is involved.
void scatter_into(const Tensor& target, const Selection& selection, const Tensors& indices,
                  const Tensor& values, Write write);

// int64 0, 1, 2... in row-major order.
Tensor count_up(const Shape& shape, Device device);
// One element, broadcast: a base that costs no memory.
Tensor uniform_base(const Shape& shape, Scalar value, DType dtype, Device device);

// Makes a view as `partial_view` asks.
using TakeView = std::function<Tensor(const Tensor&)>;

// A copy of `base` with `value`, which has its dtype, assigned to a view.
Tensor with_view_set(std::string_view op, const Tensor& base, const TakeView& take_view,
                     const Tensor& value);

}  // namespace treadle
