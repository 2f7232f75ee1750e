#pragma once

// How every backend reads a Selection. Its indices become one table of offsets, and then its
// positions are walked.

#include "backends/common/selection_axes.h"
#include "backends/indexing_kernels.h"
#include "core/function_ref.h"

namespace treadle::selecting {

// The positions of a shape that has some, in row-major order, with axes merged where possible.
struct Walk {
  InlineVector<Axis, Shape::max_rank> axes;
  Distances origin;

  // From a shape and each operand's strides over it.
  Walk(const Shape& shape, const Shape& indexed, const Shape& plain, const Shape& table);

  // Calls `visit(start, run)` for each stretch of the innermost axis among those positions.
  void for_runs(int64_t begin, int64_t end,
                FunctionRef<void(const Distances&, const Axis&)> visit) const;
};

// What the indices broadcast to, with the selection's rank.
Shape table_shape(const Selection& selection, Inputs indices);
// The strides of `x` over the selection, which are 0 where an index picks or `x` repeats.
Shape indexed_strides(const Selection& selection, const Tensor& x);
Walk walk_of(const Selection& selection, const Tensor& x, const Tensor& plain, const Tensor& table);

// One index tensor's part in a table: each position in its range adds `stride` times itself.
struct IndexPart {
  const int64_t* indices;
  Walk walk;
  IndexRange range;
  int64_t stride;
  int64_t named_axis;
};

// In the order of the index tensors, and for none if the table is empty.
void for_index_parts(const Selection& selection, const Tensor& x, Inputs indices,
                     const Tensor& table, FunctionRef<void(const IndexPart&)> visit);

// What indices in the host's memory add to an element's offset in `x`, which may be on any device.
// Throws IndexError for the first bad one.
Tensor offset_table(const Selection& selection, const Tensor& x, Inputs indices);

}  // namespace treadle::selecting
