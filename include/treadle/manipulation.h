#pragma once

// Joining, splitting and rearranging, all with gradients. Negative axes count from the end.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "treadle/scalar.h"
#include "treadle/tensor.h"
#include "treadle/views.h"

#pragma GCC visibility push(default)
namespace treadle {

// These join into a new tensor, and promote dtypes. With no axis, `concat` flattens each part.
Tensor concat(const Tensors& parts, std::optional<int> axis = 0);
// Along a new axis.
Tensor stack(const Tensors& parts, int axis = 0);
Tensor hstack(const Tensors& parts);
Tensor vstack(const Tensors& parts);
Tensor dstack(const Tensors& parts);

// These split into views, whose gradients are joined in one step. A number of `sections` must
// divide the axis. `indices` are where the parts meet, and are read as a slice's bounds are.
Tensors split(const Tensor& x, int64_t sections, int axis = 0);
Tensors split_at(const Tensor& x, const std::vector<int64_t>& indices, int axis = 0);
// Drops the axis.
Tensors unstack(const Tensor& x, int axis = 0);

// Repeats each element. With no axis, `x` is flattened.
Tensor repeat(const Tensor& x, int64_t repeats, std::optional<int> axis = {});
// With a count for each position, or one for all. It reads them, so it can't be recorded.
Tensor repeat(const Tensor& x, const Tensor& repeats, std::optional<int> axis = {});
// Repeats the whole. The shorter of x's shape and `repetitions` gets leading ones.
Tensor tile(const Tensor& x, const Shape& repetitions);
// With a shift for each axis, or one for all. By default `x` rolls as if it were flat.
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {});
// `widths` has {before, after} for each axis, or one pair for all.
Tensor pad(const Tensor& x, const std::vector<std::array<int64_t, 2>>& widths, Scalar value = 0);

// Merges the axes from `first` to `last`. Like `reshape`, it copies only if it must.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);

// The rest are views.

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination);
// Adds leading axes of size 1.
Tensor atleast_nd(const Tensor& x, int rank);
// As in NumPy: a vector becomes [1, n, 1], and a matrix [m, n, 1].
Tensor atleast_3d(const Tensor& x);
Tensors broadcast_arrays(const Tensors& arrays);
// Drops the two axes, and adds a last one. A positive `offset` moves along `second`.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int first = -2, int second = -1);

struct WindowOptions {
  int64_t size = 1;
  int64_t step = 1;      // between windows
  int64_t dilation = 1;  // between a window's elements
};

// `axis` then counts the windows, and a new last axis runs through each. Windows that overlap can't
// be written to.
Tensor sliding_windows(const Tensor& x, int axis, const WindowOptions& window);

// The same bytes as another dtype, with no gradient. If the sizes differ, the last axis must be
// contiguous, and its length changes. Only bool can be seen as bool.
Tensor view_as(const Tensor& x, DType dtype);

}  // namespace treadle
#pragma GCC visibility pop
