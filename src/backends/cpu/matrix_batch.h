#pragma once

#include "backends/cpu/gemm.h"
#include "core/layout.h"

namespace treadle::cpu {

// The matrices in a tensor's last two axes, repeated over the other axes of `shape`.
template <class T>
class MatrixBatch {
 public:
  MatrixBatch(const Tensor& tensor, const Shape& shape)
      : data_(tensor.data<T>()), shape_(shape), rows_axis_(shape.rank() - 2) {
    shape_[rows_axis_] = tensor.size(-2);
    shape_[rows_axis_ + 1] = tensor.size(-1);
    strides_ = broadcast_strides(tensor, shape_);
    // A lone row's stride means nothing, so it gets the one that may space the matrices evenly.
    for (int axis = 0; axis < rows_axis_ && rows() == 1; ++axis) {
      if (shape_[axis] > 1) strides_[rows_axis_] = strides_[axis];
    }
  }

  int64_t rows() const { return shape_[rows_axis_]; }
  int64_t columns() const { return shape_[rows_axis_ + 1]; }

  int64_t count() const {
    int64_t count = 1;
    for (int axis = 0; axis < rows_axis_; ++axis) count *= shape_[axis];
    return count;
  }

  // `index` counts in row-major order.
  StridedMatrix<T> operator[](int64_t index) const {
    const T* first = data_;
    for (int axis = rows_axis_ - 1; index > 0 && rows() * columns() > 0; --axis) {
      first += index % shape_[axis] * strides_[axis];
      index /= shape_[axis];
    }
    return {first, strides_[rows_axis_], columns() == 1 ? 1 : strides_[rows_axis_ + 1]};
  }

  // Whether each matrix lies `rows_apart` rows after the one before it.
  bool evenly_spaced(int64_t rows_apart) const {
    int64_t stride = rows_apart * strides_[rows_axis_];
    for (int axis = rows_axis_ - 1; axis >= 0; --axis) {
      if (shape_[axis] > 1 && strides_[axis] != stride) return false;
      stride *= shape_[axis];
    }
    return true;
  }

 private:
  const T* data_;
  Shape shape_;
  Shape strides_;
  int rows_axis_;
};

}  // namespace treadle::cpu
