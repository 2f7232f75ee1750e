#pragma once

// Arithmetic on shapes and strides.

#include <cstdint>

#include "treadle/tensor.h"

namespace treadle {

// The axes of a dense tensor from the innermost outward, four bits each from the lowest. 0 is
// row-major.
using AxisOrder = uint64_t;

// What is known of a tensor before it has memory.
struct TensorType {
  Shape shape;
  DType dtype = DType::float32;
  AxisOrder order = 0;
  Device device;  // of an op's output, the door fills it in
};

int64_t count_of(const Shape& shape);
// Throws for a negative size, or one that overflows.
int64_t bytes_of(const Shape& shape, DType dtype);
Shape dense_strides(const Shape& shape, AxisOrder order = 0);
// The order in which a tensor's axes lie in memory, so that a result can follow it.
AxisOrder order_of(const Tensor& tensor);
// The strides that repeat `tensor` over a shape that it broadcasts to.
Shape broadcast_strides(const Tensor& tensor, const Shape& shape);

// Uninitialized memory.
Tensor dense_tensor(const TensorType& type);

// The bytes that a view touches, counted from its first element. Empty if it has none.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};
Extent extent_of(const Shape& shape, const Shape& strides, DType dtype);

// Whether two views have the same elements in the same places.
bool same_view(const Tensor& left, const Tensor& right);
// These two may also say yes for views that interleave.
bool may_overlap(const Tensor& left, const Tensor& right);
bool may_overlap_itself(const Tensor& tensor);

}  // namespace treadle
