#pragma once

// Other ways to see the same memory, with gradients. Negative axes count from the end.

#include <span>
#include <vector>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// Some of a tensor's axes: one, a list, or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : list_{axis}, all_(false) {}
  Axes(std::initializer_list<int64_t> axes) : list_(axes), all_(false) {}
  // Unlike `Axes{}`, this can name none.
  explicit Axes(const Shape& axes) : list_(axes), all_(false) {}

  bool all() const { return all_; }
  const Shape& list() const { return list_; }

 private:
  Shape list_;
  bool all_ = true;
};

// One size may be -1. Copies only if no strides give that shape.
Tensor reshape(const Tensor& x, const Shape& shape);
// Axis i of the result is axis `order[i]`.
Tensor permute_dims(const Tensor& x, const Shape& order);
Tensor swapaxes(const Tensor& x, int first, int second);
Tensor matrix_transpose(const Tensor& x);
Tensor expand_dims(const Tensor& x, const Axes& axes);
// By default, every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = {});
Tensor flip(const Tensor& x, const Axes& axes = {});
// Elements overlap, so the result can't be written to.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Shape broadcast_shapes(const Shape& left, const Shape& right);

// Every `step`th position from `begin` up to `end`, with 0 ≤ begin ≤ end ≤ size and step > 0.
Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end, int64_t step = 1);
// Drops the axis. A negative position counts from the end.
Tensor select(const Tensor& x, int axis, int64_t position);

}  // namespace treadle
#pragma GCC visibility pop
