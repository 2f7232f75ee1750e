#include "treadle/views.h"

#include <algorithm>
#include <optional>

#include "ops/door.h"
#include "ops/elementwise.h"
#include "treadle/autograd.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// `undo` maps the view's gradient, given x's shape, to x's.
template <class Undo>
Tensor view_of(std::string_view name, const Tensor& x, Tensor view, const Undo& undo) {
  if (!tracks({x})) return view;
  attach_gradient(name, {&x, 1}, {&view, 1}, {}, [undo](const Backward& backward) {
    return Tensors{undo(backward.gradient(), backward.input_types[0].shape)};
  });
  return view;
}

Tensor reshaped(std::string_view name, const Tensor& x, const Shape& shape, const Shape& strides) {
  return view_of(
      name, x, x.as_strided(shape, strides),
      [](const Tensor& gradient, const Shape& before) { return reshape(gradient, before); });
}

// `take` goes on the heap only for the tape.
template <class Take>
Tensor part_of(std::string_view name, const Tensor& x, const Take& take) {
  return tracks({x}) ? partial_view(name, x, take) : take(x);
}

Shape with_inferred_size(const Tensor& x, const Shape& wanted) {
  Shape shape = wanted;
  const auto unknown = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.rank()) shape[unknown] = 1;
  int64_t known = 1;
  bool valid = true;
  for (const int64_t size : shape)
    valid &= size >= 0 && !__builtin_mul_overflow(known, size, &known);
  if (valid && unknown < shape.rank()) {
    valid = known > 0;
    if (valid) known *= shape[unknown] = x.element_count() / known;
  }
  if (!valid || known != x.element_count()) {
    fail<ArgumentError>("reshape: cannot give shape {} to a tensor of shape {}", wanted, x.shape());
  }
  return shape;
}

// Each run of x's axes that is evenly spaced in memory can be cut up anew.
std::optional<Shape> strides_as(const Tensor& x, const Shape& shape) {
  bytes_of(shape, x.dtype());
  Shape strides = dense_strides(shape);
  if (x.is_contiguous()) return strides;
  int old_axis = x.rank() - 1;
  int64_t left = 1;  // of the current run
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; --old_axis) {
      const int64_t size = x.shape()[old_axis];
      if (size == 1) continue;
      if (left == 1) stride = x.strides()[old_axis];
      if (x.strides()[old_axis] != stride * left) return {};
      left *= size;
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

Shape without(const Shape& sizes, uint32_t axes) {
  Shape rest;
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    if ((axes >> axis & 1) == 0) rest.push_back(sizes[axis]);
  }
  return rest;
}

}  // namespace

Tensor partial_view(std::string_view name, const Tensor& x,
                    const std::function<Tensor(const Tensor&)>& take) {
  return view_of(name, x, take(x), [name, take](const Tensor& gradient, const Shape& shape) {
    const Tensor whole = zeros(shape, gradient.dtype(), gradient.device());
    assign(take(whole), stop_gradient(gradient));
    return view_of(name, gradient, whole, [name, take](const Tensor& outer, const Shape& /*part*/) {
      return partial_view(name, outer, take);
    });
  });
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  require_defined(x, "reshape");
  const Shape sizes = with_inferred_size(x, shape);
  const std::optional<Shape> strides = strides_as(x, sizes);
  return strides ? reshaped("reshape", x, sizes, *strides) : reshape(copy(x), sizes);
}

Tensor permute_dims(const Tensor& x, const Shape& order) {
  require_defined(x, "permute_dims");
  if (order.rank() != x.rank()) {
    fail<ArgumentError>("permute_dims: the axes {} don't match shape {}", order, x.shape());
  }
  checked_axes(Axes(order), x.rank(), "permute_dims");
  Shape shape = order;
  Shape strides = order;
  Shape inverse = order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int source = checked_axis(order[axis], x.rank(), "permute_dims");
    shape[axis] = x.shape()[source];
    strides[axis] = x.strides()[source];
    inverse[source] = axis;
  }
  return view_of("permute_dims", x, x.as_strided(shape, strides),
                 [inverse](const Tensor& gradient, const Shape& /*before*/) {
                   return permute_dims(gradient, inverse);
                 });
}

Tensor swapaxes(const Tensor& x, int first, int second) {
  Shape order = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) order[axis] = axis;
  std::swap(order[checked_axis(first, x.rank(), "swapaxes")],
            order[checked_axis(second, x.rank(), "swapaxes")]);
  return permute_dims(x, order);
}

Tensor matrix_transpose(const Tensor& x) {
  if (x.rank() < 2) {
    fail<ArgumentError>("matrix_transpose: needs two axes or more, not {}", describe(x));
  }
  return swapaxes(x, -2, -1);
}

Tensor expand_dims(const Tensor& x, const Axes& axes) {
  require_defined(x, "expand_dims");
  const int rank = x.rank() + axes.list().rank();
  if (axes.all() || rank > Shape::max_rank) {
    fail<ArgumentError>("expand_dims: cannot add the axes {} to shape {}; a tensor has at most {}",
                        axes.list(), x.shape(), Shape::max_rank);
  }
  const uint32_t added = checked_axes(axes, rank, "expand_dims");
  Shape shape;
  for (int axis = 0, old = 0; axis < rank; ++axis) {
    shape.push_back((added >> axis & 1) != 0 ? 1 : x.shape()[old++]);
  }
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  require_defined(x, "squeeze");
  uint32_t dropped = checked_axes(axes, x.rank(), "squeeze");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((dropped >> axis & 1) == 0 || x.shape()[axis] == 1) continue;
    if (!axes.all()) {
      fail<ArgumentError>("squeeze: axis {} of shape {} doesn't have size 1", axis, x.shape());
    }
    dropped ^= 1U << axis;
  }
  return reshaped("squeeze", x, without(x.shape(), dropped), without(x.strides(), dropped));
}

Tensor flip(const Tensor& x, const Axes& axes) {
  require_defined(x, "flip");
  const uint32_t flipped = checked_axes(axes, x.rank(), "flip");
  Shape strides = x.strides();
  int64_t shift = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((flipped >> axis & 1) == 0 || x.shape()[axis] < 2) continue;
    shift += (x.shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return view_of(
      "flip", x, x.as_strided(x.shape(), strides, shift),
      [axes](const Tensor& gradient, const Shape& /*before*/) { return flip(gradient, axes); });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  require_defined(x, "broadcast_to");
  if (broadcast_shapes(shape, x.shape(), "broadcast_to") != shape) {
    fail<ArgumentError>("broadcast_to: shape {} doesn't broadcast to {}", x.shape(), shape);
  }
  return view_of("broadcast_to", x, x.as_strided(shape, broadcast_strides(x, shape)), &sum_to);
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  return broadcast_shapes(left, right, "broadcast_shapes");
}

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end, int64_t step) {
  require_defined(x, "slice");
  axis = checked_axis(axis, x.rank(), "slice");
  if (step < 1) fail<ArgumentError>("slice: the step must be positive, not {}", step);
  if (begin < 0 || begin > end || end > x.shape()[axis]) {
    fail<IndexError>("slice: {}:{} is outside axis {} of shape {}", begin, end, axis, x.shape());
  }
  return part_of("slice", x, [=](const Tensor& whole) {
    Shape shape = whole.shape();
    Shape strides = whole.strides();
    shape[axis] = begin == end ? 0 : (end - begin - 1) / step + 1;
    if (shape[axis] > 1) strides[axis] *= step;
    return whole.as_strided(shape, strides, begin * whole.strides()[axis]);
  });
}

Tensor select(const Tensor& x, int axis, int64_t position) {
  require_defined(x, "select");
  axis = checked_axis(axis, x.rank(), "select");
  const int64_t size = x.shape()[axis];
  if (position < -size || position >= size) {
    fail<IndexError>("select: index {} is outside axis {} of shape {}", position, axis, x.shape());
  }
  if (position < 0) position += size;
  return part_of("select", x, [=](const Tensor& whole) {
    return whole.as_strided(without(whole.shape(), 1U << axis),
                            without(whole.strides(), 1U << axis), position * whole.strides()[axis]);
  });
}

}  // namespace treadle
