#pragma once

// The loops over a program's shape, for any device: from the innermost in memory, and merged where
// strides allow.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/inline_vector.h"
#include "core/op.h"
#include "core/program.h"

namespace treadle::program_loops {

// Operands are the inputs that are loaded, then the program's outputs.
inline constexpr int max_operands = Program::max_inputs + Program::max_outputs;
using Loaded = InlineVector<uint8_t, Program::max_inputs>;

// A Loop has a `size`, says whether it is `reduced`, and has each operand's `strides` in bytes.
template <class Loop>
using Loops = InlineVector<Loop, Shape::max_rank>;

// Along an axis that is counted from the end, as broadcasting aligns them.
inline int64_t byte_stride(const Tensor& tensor, int from_end) {
  const int axis = tensor.rank() - from_end;
  if (axis < 0 || tensor.shape()[axis] == 1) return 0;
  return tensor.strides()[axis] * size_of(tensor.dtype());
}

// The axes whose size isn't 1, from the last.
template <class Loop>
void list_axes(const Program& program, const Loaded& loaded, Inputs inputs, Outputs outputs,
               Loops<Loop>& loops) {
  const bool reduces = program.reduction != Reduction::none;
  const Outputs stored = outputs.first(outputs.size() - (reduces ? 1 : 0));
  int64_t total_stride = reduces ? size_of(outputs.back().dtype()) : 0;
  for (int from_end = 1; from_end <= program.shape.rank(); ++from_end) {
    const int axis = program.shape.rank() - from_end;
    if (program.shape[axis] == 1) continue;
    Loop loop{.size = program.shape[axis]};
    loop.reduced = reduces && (program.reduced_axes >> axis & 1) != 0;
    int64_t* stride = loop.strides;
    for (const uint8_t input : loaded) *stride++ = byte_stride(inputs[input], from_end);
    for (const Tensor& output : stored) *stride++ = byte_stride(output, from_end);
    if (reduces && !loop.reduced) {
      *stride = total_stride;
      total_stride *= loop.size;
    }
    loops.push_back(loop);
  }
}

// Negative if `left` belongs inside `right`, and 0 if no operand cares. Stores decide before loads.
template <class Loop>
int compare(const Loop& left, const Loop& right, int loads, int stores) {
  for (int turn = 0; turn < loads + stores; ++turn) {
    const int operand = turn < stores ? loads + turn : turn - stores;
    const int64_t first = std::abs(left.strides[operand]);
    const int64_t second = std::abs(right.strides[operand]);
    if (first != 0 && second != 0 && first != second) return first < second ? -1 : 1;
  }
  return 0;
}

template <class Loop>
void bring_forward(Loops<Loop>& loops, int from, int to) {
  std::rotate(loops.begin() + to, loops.begin() + from, loops.begin() + from + 1);
}

// By insertion, since broadcasting leaves the order partial.
template <class Loop>
void sort(Loops<Loop>& loops, int loads, int stores) {
  for (int next = 1; next < loops.size(); ++next) {
    int place = next;
    for (int earlier = next - 1; earlier >= 0; --earlier) {
      const int order = compare(loops[next], loops[earlier], loads, stores);
      if (order > 0) break;
      if (order < 0) place = earlier;
    }
    bring_forward(loops, next, place);
  }
}

template <class Loop>
bool continues(const Loop& inner, const Loop& outer, int operands) {
  for (int operand = 0; operand < operands; ++operand) {
    if (outer.strides[operand] != inner.strides[operand] * inner.size) return false;
  }
  return inner.reduced == outer.reduced;
}

// Fills an empty list. A shape of one element has no loop.
template <class Loop>
void find_loops(const Program& program, const Loaded& loaded, Inputs inputs, Outputs outputs,
                Loops<Loop>& loops) {
  Loops<Loop> axes;
  list_axes(program, loaded, inputs, outputs, axes);
  const int results = program.results.size();
  sort(axes, loaded.size(), program.reduction == Reduction::none ? results : results - 1);
  for (const Loop& axis : axes) {
    if (!loops.empty() && continues(loops.back(), axis, loaded.size() + results)) {
      loops[loops.size() - 1].size *= axis.size;
    } else {
      loops.push_back(axis);
    }
  }
}

// The loop along which some operand lies closer than along the innermost, or else 0.
template <class Loop>
int transposed_loop(const Loops<Loop>& loops, int operands) {
  for (int operand = 0; operand < operands; ++operand) {
    int closest = 0;
    for (int loop = 1; loop < loops.size(); ++loop) {
      const int64_t stride = std::abs(loops[loop].strides[operand]);
      if (stride != 0 && stride < std::abs(loops[closest].strides[operand])) closest = loop;
    }
    if (closest != 0) return closest;
  }
  return 0;
}

}  // namespace treadle::program_loops
