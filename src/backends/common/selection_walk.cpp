#include "backends/common/selection_walk.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/errors.h"

namespace treadle::selecting {
namespace {

Shape filled_like(Shape shape, int64_t value) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = value;
  return shape;
}

// Brings an index that isn't in [0, size) there, or throws.
int64_t mended(int64_t index, const IndexPart& part, const Selection& selection) {
  const int64_t position = part.range.position_of(index);
  if (position >= 0) return position;
  fail<IndexError>(
      "{}: index {} is out of range for axis {} with size {}", selection.op,
      part.range.is_signed ? std::to_string(index) : std::to_string(static_cast<uint64_t>(index)),
      part.named_axis, part.range.size);
}

}  // namespace

Walk::Walk(const Shape& shape, const Shape& indexed, const Shape& plain, const Shape& table) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Axis next{shape[axis], {indexed[axis], plain[axis], table[axis]}};
    if (next.size == 1) continue;
    if (!axes.empty() && axes.back().step == Distances{}.plus(next.size, next.step)) {
      axes[axes.size() - 1] = {axes.back().size * next.size, next.step};
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.push_back({});
}

void Walk::for_runs(int64_t begin, int64_t end,
                    FunctionRef<void(const Distances&, const Axis&)> visit) const {
  const int last = axes.size() - 1;
  std::array<int64_t, Shape::max_rank> position{};
  Distances start = origin;
  int64_t rest = begin;
  for (int axis = last; rest != 0; rest /= axes[axis--].size) {
    position[axis] = rest % axes[axis].size;
    start = start.plus(position[axis], axes[axis].step);
  }
  while (begin < end) {
    int64_t moved = std::min(axes[last].size - position[last], end - begin);
    visit(start, {moved, axes[last].step});
    begin += moved;
    for (int axis = last; axis >= 0; --axis, moved = 1) {
      start = start.plus(moved, axes[axis].step);
      position[axis] += moved;
      if (position[axis] < axes[axis].size) break;
      start = start.plus(-position[axis], axes[axis].step);
      position[axis] = 0;
    }
  }
}

Shape table_shape(const Selection& selection, Inputs indices) {
  Shape shape = filled_like(selection.shape, 1);
  for (const Tensor& positions : indices) {
    for (int axis = 0; axis < positions.rank(); ++axis) {
      const int64_t size = positions.shape()[axis];
      if (size != 1) shape[axis + shape.rank() - positions.rank()] = size;
    }
  }
  return shape;
}

Shape indexed_strides(const Selection& selection, const Tensor& x) {
  Shape strides = filled_like(selection.shape, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t source = selection.sources[axis];
    if (source != Selection::by_index && x.shape()[axis] != 1) strides[source] = x.strides()[axis];
  }
  return strides;
}

Walk walk_of(const Selection& selection, const Tensor& x, const Tensor& plain,
             const Tensor& table) {
  const Shape& shape = selection.shape;
  return {shape, indexed_strides(selection, x), broadcast_strides(plain, shape),
          broadcast_strides(table, shape)};
}

void for_index_parts(const Selection& selection, const Tensor& x, Inputs indices,
                     const Tensor& table, FunctionRef<void(const IndexPart&)> visit) {
  if (table.element_count() == 0) return;
  const Shape& shape = table.shape();
  for (int axis = 0, next = 0; axis < x.rank(); ++axis) {
    if (selection.sources[axis] != Selection::by_index) continue;
    const Tensor& positions = indices[next];
    visit({.indices = positions.data<int64_t>(),
           .walk = {shape, filled_like(shape, 0), broadcast_strides(positions, shape),
                    table.strides()},
           .range = {.size = x.shape()[axis],
                     .is_signed = positions.dtype() == DType::int64,
                     .counts_from_end = selection.mode == IndexMode::raise,
                     .clips = selection.mode == IndexMode::clip,
                     .wraps = selection.mode == IndexMode::wrap},
           .stride = x.strides()[axis],
           .named_axis = selection.named_axes[next]});
    ++next;
  }
}

Tensor offset_table(const Selection& selection, const Tensor& x, Inputs indices) {
  Tensor table = Tensor::zeros(table_shape(selection, indices), DType::int64);
  for_index_parts(selection, x, indices, table, [&](const IndexPart& part) {
    part.walk.for_runs(0, table.element_count(), [&](const Distances& start, const Axis& run) {
      const int64_t size = part.range.size;
      const int64_t stride = part.stride;
      const int64_t* from = part.indices + start.plain;
      int64_t* to = table.data<int64_t>() + start.table;
      for (int64_t i = 0, length = run.size, step = run.step.plain; i < length; ++i) {
        int64_t index = from[i * step];
        if (index < 0 || index >= size) [[unlikely]] {
          index = mended(index, part, selection);
        }
        to[i] += index * stride;
      }
    });
  });
  return table;
}

}  // namespace treadle::selecting
