#include "core/layout.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/errors.h"
#include "core/storage.h"

namespace treadle {
namespace {

// From the smallest stride to the largest. Equal ones stay row-major.
std::array<int, Shape::max_rank> axes_by_stride(const Tensor& tensor) {
  const auto reach = [&](int axis) { return std::abs(tensor.strides()[axis]); };
  std::array<int, Shape::max_rank> axes{};
  for (int count = 0; count < tensor.rank(); ++count) {
    const int axis = tensor.rank() - 1 - count;
    int place = count;
    for (; place > 0 && reach(axes[place - 1]) > reach(axis); --place)
      axes[place] = axes[place - 1];
    axes[place] = axis;
  }
  return axes;
}

}  // namespace

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

int64_t bytes_of(const Shape& shape, DType dtype) {
  // Of the non-empty axes in the widest dtype, so that no stride or conversion can overflow either.
  int64_t widest = sizeof(double);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(widest, std::max<int64_t>(size, 1), &widest)) {
      fail<ArgumentError>("shape {} is negative or too large", to_string(shape));
    }
  }
  return count_of(shape) * size_of(dtype);
}

Shape dense_strides(const Shape& shape, AxisOrder order) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int place = 0; place < shape.rank(); ++place) {
    const int axis = order == 0 ? shape.rank() - 1 - place : order >> (4 * place) & 15;
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

AxisOrder order_of(const Tensor& tensor) {
  if (tensor.rank() < 2 || tensor.is_contiguous()) return 0;
  const auto axes = axes_by_stride(tensor);
  AxisOrder order = 0;
  bool row_major = true;
  int inner = tensor.rank();
  for (int place = 0; place < tensor.rank(); ++place) {
    const int axis = axes[place];
    order |= static_cast<AxisOrder>(axis) << (4 * place);
    if (tensor.shape()[axis] == 1) continue;
    if (tensor.strides()[axis] == 0) return 0;
    row_major &= axis < inner;
    inner = axis;
  }
  return row_major ? 0 : order;
}

Shape broadcast_strides(const Tensor& tensor, const Shape& shape) {
  Shape strides = shape;
  const int added = shape.rank() - tensor.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool repeated = axis < added || tensor.shape()[axis - added] == 1;
    strides[axis] = repeated ? 0 : tensor.strides()[axis - added];
  }
  return strides;
}

Tensor dense_tensor(const TensorType& type) {
  if (type.order == 0) return Tensor::empty(type.shape, type.dtype, type.device);
  return Tensor::empty(type.shape, type.dtype, type.device)
      .as_strided(type.shape, dense_strides(type.shape, type.order));
}

Extent extent_of(const Shape& shape, const Shape& strides, DType dtype) {
  bool valid = shape.rank() == strides.rank();
  if (valid && bytes_of(shape, dtype) == 0) return {};
  const int64_t size = size_of(dtype);
  Extent extent{.end = size};
  for (int axis = 0; valid && axis < shape.rank(); ++axis) {
    int64_t reach = 0;
    int64_t& side = strides[axis] < 0 ? extent.begin : extent.end;
    valid = !__builtin_mul_overflow((shape[axis] - 1) * size, strides[axis], &reach) &&
            !__builtin_add_overflow(side, reach, &side);
  }
  int64_t length = 0;
  if (!valid || __builtin_sub_overflow(extent.end, extent.begin, &length)) {
    fail<ArgumentError>("shape {} can't have strides {}", to_string(shape), to_string(strides));
  }
  return extent;
}

bool same_view(const Tensor& left, const Tensor& right) {
  if (left.storage() != right.storage() || left.byte_offset() != right.byte_offset() ||
      left.dtype() != right.dtype() || left.shape() != right.shape()) {
    return false;
  }
  for (int axis = 0; axis < left.rank(); ++axis) {
    if (left.shape()[axis] > 1 && left.strides()[axis] != right.strides()[axis]) return false;
  }
  return true;
}

bool may_overlap(const Tensor& left, const Tensor& right) {
  if (!left.defined() || !right.defined()) return false;
  const Storage& first = *left.storage();
  const Storage& second = *right.storage();
  // Two storages share memory only where another library has handed it back.
  if (&first != &second && !(first.exposed() && second.exposed())) return false;
  const auto range_of = [](const Tensor& tensor) {
    const auto start = reinterpret_cast<intptr_t>(tensor.storage()->data()) + tensor.byte_offset();
    const Extent extent = extent_of(tensor.shape(), tensor.strides(), tensor.dtype());
    return Extent{start + extent.begin, start + extent.end};
  };
  const Extent a = range_of(left);
  const Extent b = range_of(right);
  return std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

bool may_overlap_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  const auto axes = axes_by_stride(tensor);
  int64_t reach = 0;
  for (int place = 0; place < tensor.rank(); ++place) {
    const int64_t size = tensor.shape()[axes[place]];
    const int64_t stride = std::abs(tensor.strides()[axes[place]]);
    if (size > 1 && stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

}  // namespace treadle
