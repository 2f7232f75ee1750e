#include "ops/checks.h"

namespace treadle {
namespace {

std::string describe_layout(const Tensor& tensor) {
  if (!tensor.defined()) return describe(tensor);
  return fmt::format("{} with strides {}", describe(tensor), tensor.strides());
}

std::string size_or_any(int64_t size) {
  return size < 0 ? "any" : std::to_string(size);
}

bool has_size(const Tensor& tensor, int axis, int64_t size) {
  return size < 0 || tensor.shape()[axis] == size;
}

bool has_layout(const Tensor& tensor, DType dtype, int rank) {
  return tensor.defined() && tensor.dtype() == dtype && tensor.rank() == rank &&
         (tensor.size(-1) <= 1 || tensor.stride(-1) == 1) &&
         tensor.byte_offset() % size_of(dtype) == 0;
}

}  // namespace

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "an undefined tensor";
  return fmt::format("{} {}", tensor.dtype(), tensor.shape());
}

void require_defined(const Tensor& tensor, std::string_view op) {
  if (!tensor.defined()) fail<ArgumentError>("{}: a tensor is undefined", op);
}

void require_floating(const Tensor& tensor, std::string_view op) {
  require_defined(tensor, op);
  if (is_floating(tensor.dtype())) return;
  fail<DTypeError>("{}: needs a floating-point tensor, not {}", op, describe(tensor));
}

int checked_axis(int64_t axis, int rank, std::string_view op) {
  if (axis < -rank || axis >= rank) {
    fail<IndexError>("{}: axis {} is out of range for rank {}", op, axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

uint32_t checked_axes(const Axes& axes, int rank, std::string_view op) {
  if (axes.all()) return (1U << rank) - 1;
  uint32_t bits = 0;
  for (const int64_t axis : axes.list()) {
    const uint32_t bit = 1U << checked_axis(axis, rank, op);
    if ((bits & bit) != 0) {
      fail<ArgumentError>("{}: the axes {} name axis {} twice", op, axes.list(), axis);
    }
    bits |= bit;
  }
  return bits;
}

Shape broadcast_shapes(const Shape& left, const Shape& right, std::string_view op) {
  const bool left_is_longer = left.rank() >= right.rank();
  const Shape& shorter = left_is_longer ? right : left;
  Shape shape = left_is_longer ? left : right;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = shape[axis + shape.rank() - shorter.rank()];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      fail<ArgumentError>("{}: shapes {} and {} don't broadcast", op, left, right);
    }
  }
  return shape;
}

void CheckedOp::require_rows(const Tensor& tensor, std::string_view role, int64_t rows,
                             int64_t columns) const {
  if (has_layout(tensor, DType::float32, 2) && has_size(tensor, 0, rows) &&
      has_size(tensor, 1, columns)) {
    return;
  }
  refuse("{} must be float32 [{}, {}] with contiguous rows, not {}", role, size_or_any(rows),
         size_or_any(columns), describe_layout(tensor));
}

void CheckedOp::require_vector(const Tensor& tensor, std::string_view role, int64_t size,
                               DType dtype) const {
  if (has_layout(tensor, dtype, 1) && has_size(tensor, 0, size)) return;
  refuse("{} must be contiguous {} [{}], not {}", role, name_of(dtype), size_or_any(size),
         describe_layout(tensor));
}

void CheckedOp::require_list(const Tensor& tensor, std::string_view role) const {
  require_vector(tensor, role, -1, DType::int32);
  if (!tensor.device().is_cpu())
    refuse("{} must be on the CPU, not on {}", role, to_string(tensor.device()));
}

void CheckedOp::require_indices(const Tensor& tensor, std::string_view role, int64_t lowest,
                                int64_t limit) const {
  for (const int32_t index : std::span(tensor.data<int32_t>(), tensor.size(0))) {
    require(index >= lowest && index < limit, "{} holds {}, but must stay within 0 to {}", role,
            index, limit - 1);
  }
}

InputRows input_rows(const Tensor& tensor) {
  const OutputRows rows = output_rows(tensor);
  return {rows.data, rows.rows, rows.columns, rows.stride};
}

OutputRows output_rows(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.shape()[0], tensor.shape()[1], tensor.strides()[0]};
}

}  // namespace treadle
