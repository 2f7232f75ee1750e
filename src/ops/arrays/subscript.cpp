#include "ops/arrays/subscript.h"

#include <algorithm>

#include "ops/door.h"

namespace treadle {
namespace {

bool is_mask(const Tensor& tensor) {
  return tensor.dtype() == DType::boolean;
}

// How many of the tensor's axes the entries other than an ellipsis use.
int64_t count_used_axes(std::string_view op, const Shape& shape, const Indices& indices) {
  int64_t used = 0;
  int64_t ellipses = 0;
  for (const Index& entry : indices) {
    if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      require_defined(*tensor, op);
      if (is_floating(tensor->dtype())) {
        fail<IndexError>("{}: an index must hold integers or bools, not {}", op, tensor->dtype());
      }
      used += is_mask(*tensor) ? tensor->rank() : 1;
    } else if (std::holds_alternative<Ellipsis>(entry)) {
      ++ellipses;
    } else if (!std::holds_alternative<NewAxis>(entry)) {
      ++used;
    }
  }
  if (ellipses > 1) fail<IndexError>("{}: there can be one ellipsis, not {}", op, ellipses);
  if (used > shape.rank()) {
    fail<IndexError>("{}: {} axes are indexed, but the shape is {}", op, used, shape);
  }
  return used;
}

Tensor with_trailing_axes(const Tensor& x, int count) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  for (int added = 0; added < count; ++added) {
    shape.push_back(1);
    strides.push_back(1);
  }
  return x.as_strided(shape, strides);
}

// A mask of rank 0 stands for one of rank 1 over a new axis.
Tensor mask_of(const Tensor& tensor) {
  return with_trailing_axes(tensor, tensor.rank() == 0 ? 1 : 0);
}

Shape broadcast_indices(std::string_view op, const Tensors& indices) {
  Shape shape;
  try {
    for (const Tensor& positions : indices) shape = broadcast_shapes(shape, positions.shape(), op);
  } catch (const ArgumentError& error) {
    throw IndexError(error.what());  // as in NumPy
  }
  return shape;
}

}  // namespace

SliceRange resolve(const Slice& slice, int64_t size, std::string_view op) {
  if (slice.step == 0) fail<ArgumentError>("{}: a slice's step can't be 0", op);
  const bool forward = slice.step > 0;
  const int64_t lowest = forward ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](std::optional<int64_t> given, int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + size : *given, lowest, highest) : otherwise;
  };
  const int64_t start = bound(slice.start, forward ? lowest : highest);
  const int64_t distance = bound(slice.stop, forward ? highest : lowest) - start;
  if (forward ? distance <= 0 : distance >= 0) return {};
  const int64_t count = (distance + (forward ? -1 : 1)) / slice.step + 1;
  return {start, count, count > 1 ? slice.step : 1};
}

Tensor BasicView::operator()(const Tensor& x) const {
  int64_t shift = 0;
  for (int axis = 0; axis < starts.rank(); ++axis) shift += starts[axis] * x.strides()[axis];
  Shape strides = steps;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis] != new_axis) strides[axis] *= x.strides()[axes[axis]];
  }
  return x.as_strided(shape, strides, shift);
}

bool BasicView::is_all_of(const Tensor& x) const {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis] != axis || steps[axis] != 1) return false;
  }
  return shape == x.shape();
}

Subscript::Subscript(std::string_view op, const Shape& shape, const Indices& indices) : op_(op) {
  const int64_t unused = shape.rank() - count_used_axes(op, shape, indices);
  const auto keep_whole = [&](int64_t count) {
    for (; count > 0; --count) add_range({.count = shape[next_axis()]});
  };
  // The axes of index tensors stay in place if those tensors, and the integers, are all neighbours.
  // Otherwise they come first.
  bool follows_advanced = false;
  for (const Index& entry : indices) {
    const auto* position = std::get_if<int64_t>(&entry);
    const auto* tensor = std::get_if<Tensor>(&entry);
    const bool advanced = position != nullptr || tensor != nullptr;
    if (advanced && !follows_advanced) place_ = place_ < 0 ? view_.shape.rank() : 0;
    follows_advanced = advanced;
    if (position != nullptr) {
      add_position(*position, shape[next_axis()]);
    } else if (tensor != nullptr) {
      add_tensor(*tensor, shape);
    } else if (const auto* bounds = std::get_if<Slice>(&entry)) {
      add_range(resolve(*bounds, shape[next_axis()], op));
    } else if (std::holds_alternative<NewAxis>(entry)) {
      add_view_axis(1, BasicView::new_axis, 1);
    } else {
      keep_whole(unused);
    }
  }
  keep_whole(shape.rank() - next_axis());
}

void Subscript::add_view_axis(int64_t size, int64_t axis, int64_t step) {
  if (view_.shape.rank() == Shape::max_rank) {
    fail<IndexError>("{}: the result would have more than {} axes", op_, Shape::max_rank);
  }
  view_.shape.push_back(size);
  view_.axes.push_back(axis);
  view_.steps.push_back(step);
}

void Subscript::add_range(const SliceRange& range) {
  add_view_axis(range.count, next_axis(), range.step);
  view_.starts.push_back(range.start);
}

void Subscript::add_position(int64_t position, int64_t size) {
  if (position < -size || position >= size) {
    fail<IndexError>("{}: index {} is out of range for axis {} with size {}", op_, position,
                     next_axis(), size);
  }
  view_.starts.push_back(position < 0 ? position + size : position);
}

void Subscript::add_tensor(const Tensor& tensor, const Shape& shape) {
  const Entry entry{&tensor, view_.shape.rank(), next_axis()};
  if (!is_mask(tensor)) {
    add_range({.count = shape[next_axis()]});
  } else if (tensor.rank() == 0) {
    add_view_axis(1, BasicView::new_axis, 1);
  } else {
    for (const int64_t size : tensor.shape()) {
      if (size != shape[next_axis()]) {
        fail<IndexError>("{}: a mask of shape {} doesn't match shape {} from axis {} on", op_,
                         tensor.shape(), shape, entry.axis);
      }
      add_range({.count = size});
    }
  }
  entries_.push_back(entry);
}

Tensor Subscript::lone_mask() const {
  if (entries_.size() != 1 || !is_mask(*entries_[0].tensor)) return {};
  const Tensor& mask = *entries_[0].tensor;
  return with_trailing_axes(mask, view_.shape.rank() - entries_[0].view_axis - mask.rank());
}

Selection Subscript::selection(Tensors& indices) const {
  Selection result{.op = op_, .sources = view_.shape};
  for (const Entry& entry : entries_) {
    const Tensor& tensor = *entry.tensor;
    if (is_mask(tensor)) require_values(tensor, "indexing with a mask");
    int offset = 0;
    for (Tensor& positions : is_mask(tensor) ? nonzero(mask_of(tensor)) : Tensors{tensor}) {
      indices.push_back(std::move(positions));
      result.sources[entry.view_axis + offset] = Selection::by_index;
      result.named_axes.push_back(entry.axis + offset++);
    }
  }
  const Shape chosen = broadcast_indices(op_, indices);
  const int kept = view_.shape.rank() - result.named_axes.rank();
  if (kept + chosen.rank() > Shape::max_rank) {
    fail<IndexError>("{}: the result would have more than {} axes", op_, Shape::max_rank);
  }
  for (int axis = 0; axis < view_.shape.rank(); ++axis) {
    if (axis == place_) {
      for (const int64_t size : chosen) result.shape.push_back(size);
    }
    if (result.sources[axis] == Selection::by_index) continue;
    result.sources[axis] = result.shape.rank();
    result.shape.push_back(view_.shape[axis]);
  }
  for (Tensor& positions : indices) positions = with_trailing_axes(positions, kept - place_);
  return result;
}

}  // namespace treadle
