#include "treadle/manipulation.h"

#include <algorithm>

#include "core/storage.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/selection.h"
#include "treadle/creation.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// The product of the sizes from `begin` up to `end`.
int64_t count_between(const Shape& shape, int begin, int end) {
  return count_of(Shape(std::span(shape.begin() + begin, shape.begin() + end)));
}

// Multiplies an axis's size, by copying each block of the axes from `first_of_block` on.
Tensor repeat_blocks(std::string_view op, const Tensor& x, int axis, int first_of_block,
                     int64_t times) {
  Shape shape = x.shape();
  if (times < 0 || __builtin_mul_overflow(shape[axis], times, &shape[axis])) {
    fail<ArgumentError>("{}: can't repeat axis {} of shape {} {} times", op, axis, x.shape(),
                        times);
  }
  const int64_t blocks = count_between(x.shape(), 0, first_of_block);
  const int64_t size = count_between(x.shape(), first_of_block, x.rank());
  return reshape(copy(broadcast_to(reshape(x, {blocks, 1, size}), {blocks, times, size})), shape);
}

Tensor roll_axis(const Tensor& x, int64_t shift, int axis) {
  const int64_t size = x.size(axis);
  // A negative place counts from the end.
  const Tensors parts = split_at(x, {size > 0 ? -(shift % size) : 0}, axis);
  return concat({parts[1], parts[0]}, axis);
}

// In the order given, where `checked_axes` gives a set.
Shape listed_axes(std::string_view op, const Axes& axes, int rank) {
  Shape list;
  for (int axis = 0; axes.all() && axis < rank; ++axis) list.push_back(axis);
  for (const int64_t axis : axes.list()) list.push_back(checked_axis(axis, rank, op));
  return list;
}

}  // namespace

Tensor repeat(const Tensor& x, int64_t repeats, std::optional<int> axis) {
  require_defined(x, "repeat");
  if (!axis) return repeat(flatten(x), repeats, 0);
  const int along = checked_axis(*axis, x.rank(), "repeat");
  return repeat_blocks("repeat", x, along, along + 1, repeats);
}

Tensor repeat(const Tensor& x, const Tensor& repeats, std::optional<int> axis) {
  require_defined(x, "repeat");
  require_defined(repeats, "repeat");
  if (!axis) return repeat(flatten(x), repeats, 0);
  const int64_t size = x.size(checked_axis(*axis, x.rank(), "repeat"));
  if (!is_integer(repeats.dtype())) {
    fail<DTypeError>("repeat: repeats must be integers, not {}", repeats.dtype());
  }
  if (repeats.rank() > 1 || (repeats.element_count() != 1 && repeats.element_count() != size)) {
    fail<ArgumentError>("repeat: repeats of shape {} don't fit axis {} of shape {}",
                        repeats.shape(), *axis, x.shape());
  }
  require_values(repeats, "repeat");
  const std::vector<int64_t> counts = to_vector<int64_t>(repeats);
  if (counts.size() == 1) return repeat(x, counts[0], axis);
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0 || __builtin_add_overflow(total, count, &total)) {
      fail<ArgumentError>("repeat: can't repeat an element {} times", count);
    }
  }
  const Tensor positions = Tensor::empty({total}, DType::int64);
  int64_t* next = positions.data<int64_t>();
  for (int64_t position = 0; position < size; ++position) {
    next = std::fill_n(next, counts[position], position);
  }
  return take(x, constant(positions, x.device()), axis, unchecked_indices);
}

Tensor tile(const Tensor& x, const Shape& repetitions) {
  require_defined(x, "tile");
  Tensor result = atleast_nd(x, repetitions.rank());
  const int first = result.rank() - repetitions.rank();
  // From the innermost axis, so that the last and largest copy has the longest runs.
  for (int axis = result.rank() - 1; axis >= first; --axis) {
    const int64_t times = repetitions[axis - first];
    if (times != 1) result = repeat_blocks("tile", result, axis, axis, times);
  }
  return result.storage() == x.storage() ? copy(result) : result;
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes) {
  require_defined(x, "roll");
  const Shape list = axes.all() ? Shape{0} : listed_axes("roll", axes, x.rank());
  if (shifts.rank() != 1 && shifts.rank() != list.rank()) {
    fail<ArgumentError>("roll: shifts {} need as many axes, not {}", shifts, axes.list());
  }
  if (axes.all()) return reshape(roll_axis(flatten(x), shifts[0], 0), x.shape());
  Tensor result = list.rank() == 0 ? copy(x) : x;
  for (int i = 0; i < list.rank(); ++i) {
    result = roll_axis(result, shifts[shifts.rank() == 1 ? 0 : i], static_cast<int>(list[i]));
  }
  return result;
}

Tensor pad(const Tensor& x, const std::vector<std::array<int64_t, 2>>& widths, Scalar value) {
  require_defined(x, "pad");
  if (widths.size() != 1 && std::ssize(widths) != x.rank()) {
    fail<ArgumentError>("pad: {} pairs of widths don't fit shape {}", widths.size(), x.shape());
  }
  Shape shape = x.shape();
  Shape starts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::array<int64_t, 2>& pair = widths[widths.size() == 1 ? 0 : axis];
    for (const int64_t width : pair) {
      if (width < 0 || __builtin_add_overflow(shape[axis], width, &shape[axis])) {
        fail<ArgumentError>("pad: a width for axis {} can't be {}", axis, width);
      }
    }
    starts.push_back(pair[0]);
  }
  const auto take_interior = [starts, interior = x.shape()](const Tensor& padded) {
    int64_t shift = 0;
    for (int axis = 0; axis < starts.rank(); ++axis) shift += starts[axis] * padded.stride(axis);
    return padded.as_strided(interior, padded.strides(), shift);
  };
  return with_view_set("pad", uniform_base(shape, value, x.dtype(), x.device()), take_interior, x);
}

Tensor flatten(const Tensor& x, int first, int last) {
  require_defined(x, "flatten");
  if (x.rank() == 0) return flatten(reshape(x, {1}), first, last);
  first = checked_axis(first, x.rank(), "flatten");
  last = checked_axis(last, x.rank(), "flatten");
  if (first > last) fail<ArgumentError>("flatten: axis {} comes after axis {}", first, last);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == first) shape.push_back(count_between(x.shape(), first, last + 1));
    if (axis < first || axis > last) shape.push_back(x.shape()[axis]);
  }
  return reshape(x, shape);
}

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination) {
  require_defined(x, "moveaxis");
  const uint32_t moved = checked_axes(source, x.rank(), "moveaxis");
  checked_axes(destination, x.rank(), "moveaxis");
  const Shape from = listed_axes("moveaxis", source, x.rank());
  const Shape to = listed_axes("moveaxis", destination, x.rank());
  if (from.rank() != to.rank()) {
    fail<ArgumentError>("moveaxis: axes {} can't go to places {}", from, to);
  }
  Shape order;
  for (int place = 0, unmoved = 0; place < x.rank(); ++place) {
    const auto listed = static_cast<int>(std::ranges::find(to, place) - to.begin());
    while ((moved >> unmoved & 1) != 0) ++unmoved;
    order.push_back(listed < to.rank() ? from[listed] : unmoved++);
  }
  return permute_dims(x, order);
}

Tensor atleast_nd(const Tensor& x, int rank) {
  require_defined(x, "atleast_nd");
  Shape added;
  for (int axis = x.rank(); axis < rank; ++axis) added.push_back(added.rank());
  return added.rank() == 0 ? x : expand_dims(x, Axes(added));
}

Tensor atleast_3d(const Tensor& x) {
  require_defined(x, "atleast_3d");
  return x.rank() >= 3 ? x : expand_dims(atleast_nd(x, 2), 2);
}

Tensors broadcast_arrays(const Tensors& arrays) {
  Shape shape;
  for (const Tensor& x : arrays) {
    require_defined(x, "broadcast_arrays");
    shape = broadcast_shapes(shape, x.shape(), "broadcast_arrays");
  }
  Tensors results;
  for (const Tensor& x : arrays) results.push_back(broadcast_to(x, shape));
  return results;
}

Tensor diagonal(const Tensor& x, int64_t offset, int first, int second) {
  require_defined(x, "diagonal");
  first = checked_axis(first, x.rank(), "diagonal");
  second = checked_axis(second, x.rank(), "diagonal");
  if (first == second) fail<ArgumentError>("diagonal: both axes are {}", first);
  offset = std::clamp(offset, -x.size(first), x.size(second));
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  return partial_view("diagonal", x, [=](const Tensor& whole) {
    Shape shape;
    Shape strides;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (axis == first || axis == second) continue;
      shape.push_back(whole.size(axis));
      strides.push_back(whole.stride(axis));
    }
    shape.push_back(std::min(whole.size(first) - row, whole.size(second) - column));
    strides.push_back(whole.stride(first) + whole.stride(second));
    const int64_t shift = row * whole.stride(first) + column * whole.stride(second);
    return whole.as_strided(shape, strides, shift);
  });
}

Tensor view_as(const Tensor& x, DType dtype) {
  require_defined(x, "view_as");
  if (dtype == DType::boolean && x.dtype() != dtype) {
    fail<DTypeError>("view_as: {} can't be seen as bool; convert it with astype", x.dtype());
  }
  const int64_t from = size_of(x.dtype());
  const int64_t to = size_of(dtype);
  Shape shape = x.shape();
  Shape strides = x.strides();
  if (from != to) {
    const int last = x.rank() - 1;
    const auto address = reinterpret_cast<uintptr_t>(x.storage()->data()) + x.byte_offset();
    bool fits = last >= 0 && (shape[last] <= 1 || strides[last] == 1) &&
                shape[last] * from % to == 0 && address % to == 0;
    for (int axis = 0; axis < last; ++axis) {
      fits = fits && (shape[axis] <= 1 || strides[axis] * from % to == 0);
      strides[axis] = strides[axis] * from / to;
    }
    if (!fits) {
      fail<ArgumentError>(
          "view_as: {} with strides {} can't be seen as {}; its last axis must be contiguous, and "
          "hold whole, aligned elements",
          describe(x), x.strides(), dtype);
    }
    shape[last] = shape[last] * from / to;
    strides[last] = 1;
  }
  return Tensor::over(x.storage(), x.byte_offset(), {0}, dtype).as_strided(shape, strides);
}

}  // namespace treadle
