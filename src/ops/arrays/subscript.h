#pragma once

// What NumPy's brackets mean: a view, and then perhaps index tensors over some of its axes.

#include <string_view>

#include "backends/indexing_kernels.h"
#include "treadle/indexing.h"

namespace treadle {

struct SliceRange {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};

SliceRange resolve(const Slice& slice, int64_t size, std::string_view op);

// The work of integers, slices and new axes.
struct BasicView {
  static constexpr int64_t new_axis = -1;

  Shape starts;  // for each axis of the tensor
  // For each axis of the view.
  Shape shape;
  Shape axes;  // of the tensor, or `new_axis`
  Shape steps;

  // Has no gradient.
  Tensor operator()(const Tensor& x) const;
  bool is_all_of(const Tensor& x) const;
};

// Refers to the tensors among its indices.
class Subscript {
 public:
  Subscript(std::string_view op, const Shape& shape, const Indices& indices);

  const BasicView& view() const { return view_; }
  bool is_basic() const { return entries_.empty(); }
  // If the only tensor is a mask, that mask, ready to broadcast over the view. Else undefined.
  Tensor lone_mask() const;
  // Of the view. It fills in the index tensors, for which it reads the masks.
  Selection selection(Tensors& indices) const;

 private:
  struct Entry {
    const Tensor* tensor;
    int view_axis;  // the first that it indexes
    int axis;       // the same, as the tensor counts it
  };

  int next_axis() const { return view_.starts.rank(); }
  void add_view_axis(int64_t size, int64_t axis, int64_t step);
  void add_range(const SliceRange& range);
  void add_position(int64_t position, int64_t size);
  void add_tensor(const Tensor& tensor, const Shape& shape);

  std::string_view op_;
  BasicView view_;
  InlineVector<Entry, Shape::max_rank> entries_;
  int place_ = -1;  // where the axes of the index tensors go in the result
};

}  // namespace treadle
