// Joining and splitting, each of which is the other's gradient.

#include <algorithm>

#include "ops/arrays/subscript.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

// How a whole is cut along an axis.
struct Cuts {
  int axis = 0;
  std::vector<int64_t> sizes;
  bool parts_lack_axis = false;  // every size is then 1
};

// Views with no history.
Tensors parts_of(const Tensor& whole, const Cuts& cuts) {
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (axis == cuts.axis && cuts.parts_lack_axis) continue;
    shape.push_back(whole.shape()[axis]);
    strides.push_back(whole.strides()[axis]);
  }
  Tensors parts;
  parts.reserve(cuts.sizes.size());
  int64_t start = 0;
  for (const int64_t size : cuts.sizes) {
    if (!cuts.parts_lack_axis) shape[cuts.axis] = size;
    parts.push_back(whole.as_strided(shape, strides, start * whole.strides()[cuts.axis]));
    start += size;
  }
  return parts;
}

Tensor join(Inputs parts, const TensorType& type, const Cuts& cuts);

Tensors cut(const Tensor& whole, const Cuts& cuts) {
  Tensors parts = parts_of(whole, cuts);
  const Inputs inputs(&whole, 1);
  if (parts.empty() || !tracks(inputs)) return parts;
  attach_gradient("split", inputs, parts, {}, [cuts](const Backward& backward) {
    return Tensors{join(backward.gradients, backward.input_types[0], cuts)};
  });
  return parts;
}

Tensor join(Inputs parts, const TensorType& type, const Cuts& cuts) {
  Tensor whole = allocate(type);
  {
    const NoGrad no_grad;
    Tensors places = parts_of(whole, cuts);
    for (size_t i = 0; i < parts.size(); ++i) assign(places[i], parts[i]);
  }
  if (!tracks(parts)) return whole;
  attach_gradient("concat", parts, {&whole, 1}, {},
                  [cuts](const Backward& backward) { return cut(backward.gradient(), cuts); });
  return whole;
}

// Also checks that there are parts, and that they share a device.
DType common_dtype(std::string_view op, const Tensors& parts) {
  if (parts.empty()) fail<ArgumentError>("{}: needs at least one tensor", op);
  DType dtype = parts[0].dtype();
  for (const Tensor& part : parts) {
    require_defined(part, op);
    require_same_device(parts[0], part, op);
    dtype = result_type(dtype, part.dtype());
  }
  return dtype;
}

template <class Change>
Tensors changed(Tensors parts, const Change& change) {
  for (Tensor& part : parts) part = change(part);
  return parts;
}

}  // namespace

Tensor concat(const Tensors& parts, std::optional<int> axis) {
  const DType dtype = common_dtype("concat", parts);
  if (!axis) return concat(changed(parts, [](const Tensor& part) { return flatten(part); }), 0);
  Cuts cuts{.axis = checked_axis(*axis, parts[0].rank(), "concat")};
  Shape shape = parts[0].shape();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    if (part.rank() == shape.rank()) shape[cuts.axis] = part.shape()[cuts.axis];
    if (part.shape() != shape || __builtin_add_overflow(total, shape[cuts.axis], &total)) {
      fail<ArgumentError>("concat: shapes {} and {} can't be joined along axis {}",
                          parts[0].shape(), part.shape(), cuts.axis);
    }
    cuts.sizes.push_back(shape[cuts.axis]);
  }
  shape[cuts.axis] = total;
  return join(parts, {shape, dtype, 0, parts[0].device()}, cuts);
}

Tensor stack(const Tensors& parts, int axis) {
  const DType dtype = common_dtype("stack", parts);
  const Shape& each = parts[0].shape();
  axis = checked_axis(axis, each.rank() + 1, "stack");
  for (const Tensor& part : parts) {
    if (part.shape() != each) {
      fail<ArgumentError>("stack: shapes {} and {} differ", each, part.shape());
    }
  }
  Shape shape;
  for (int i = 0; i <= each.rank(); ++i) {
    shape.push_back(i == axis ? std::ssize(parts) : each[i < axis ? i : i - 1]);
  }
  return join(parts, {shape, dtype, 0, parts[0].device()},
              {axis, std::vector<int64_t>(parts.size(), 1), true});
}

Tensor hstack(const Tensors& parts) {
  const int axis = !parts.empty() && parts[0].rank() > 1 ? 1 : 0;
  return concat(changed(parts, [](const Tensor& part) { return atleast_nd(part, 1); }), axis);
}

Tensor vstack(const Tensors& parts) {
  return concat(changed(parts, [](const Tensor& part) { return atleast_nd(part, 2); }), 0);
}

Tensor dstack(const Tensors& parts) {
  return concat(changed(parts, atleast_3d), 2);
}

Tensors split(const Tensor& x, int64_t sections, int axis) {
  require_defined(x, "split");
  axis = checked_axis(axis, x.rank(), "split");
  const int64_t size = x.shape()[axis];
  if (sections <= 0 || size % sections != 0) {
    fail<ArgumentError>("split: axis {} of shape {} can't be cut into {} equal sections", axis,
                        x.shape(), sections);
  }
  return cut(x, {axis, std::vector<int64_t>(sections, size / sections)});
}

Tensors split_at(const Tensor& x, const std::vector<int64_t>& indices, int axis) {
  require_defined(x, "split");
  Cuts cuts{.axis = checked_axis(axis, x.rank(), "split")};
  const int64_t size = x.shape()[cuts.axis];
  std::vector<int64_t> bounds{0};
  for (const int64_t at : indices) bounds.push_back(resolve({.stop = at}, size, "split").count);
  bounds.push_back(size);
  for (size_t i = 1; i < bounds.size(); ++i) {
    cuts.sizes.push_back(std::max<int64_t>(bounds[i] - bounds[i - 1], 0));
  }
  if (std::ranges::is_sorted(bounds)) return cut(x, cuts);
  Tensors overlapping;
  for (size_t i = 0; i < cuts.sizes.size(); ++i) {
    overlapping.push_back(slice(x, cuts.axis, bounds[i], bounds[i] + cuts.sizes[i]));
  }
  return overlapping;
}

Tensors unstack(const Tensor& x, int axis) {
  require_defined(x, "unstack");
  axis = checked_axis(axis, x.rank(), "unstack");
  return cut(x, {axis, std::vector<int64_t>(x.shape()[axis], 1), true});
}

}  // namespace treadle
