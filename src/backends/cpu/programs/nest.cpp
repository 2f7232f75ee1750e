#include "backends/cpu/programs/nest.h"

#include <cstdlib>
#include <numeric>

#include "core/arithmetic.h"

namespace treadle::cpu::programs {
namespace {

using Loops = InlineVector<Loop, Shape::max_rank>;

// Keeps slots from all falling into the same cache sets.
constexpr int64_t slot_gap = 64;
// A tile's side where some operand is transposed: two cache lines of floats.
constexpr int64_t square_side = 32;

// Along an axis that is counted from the end, as broadcasting aligns them.
int64_t byte_stride(const Tensor& tensor, int from_end, int64_t element_bytes) {
  const int axis = tensor.rank() - from_end;
  return axis < 0 || tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis] * element_bytes;
}

// The axes longer than 1, from the last.
void list_axes(const Program& program, const Schedule& schedule, Inputs inputs, Outputs outputs,
               Loops& loops) {
  const bool reduces = program.reduction != Reduction::none;
  int64_t total_stride = reduces ? size_of(outputs.back().dtype()) : 0;
  for (int from_end = 1; from_end <= program.shape.rank(); ++from_end) {
    const int axis = program.shape.rank() - from_end;
    if (program.shape[axis] == 1) continue;
    Loop loop{.size = program.shape[axis], .tile = 1};
    loop.reduced = reduces && (program.reduced_axes >> axis & 1) != 0;
    int64_t* stride = loop.strides;
    for (const Load& load : schedule.loads) {
      *stride++ = byte_stride(inputs[load.input], from_end, schedule.values[load.value].bytes);
    }
    for (int output = 0; output < schedule.stores.size(); ++output) {
      const int64_t bytes = schedule.values[schedule.stores[output]].bytes;
      *stride++ = byte_stride(outputs[output], from_end, bytes);
    }
    if (reduces && !loop.reduced) {
      *stride = total_stride;
      total_stride *= loop.size;
    }
    loops.push_back(loop);
  }
}

// Negative if `left` belongs inside `right`, and 0 if no operand cares. Stores decide before loads.
int compare(const Loop& left, const Loop& right, int loads, int stores) {
  for (int turn = 0; turn < loads + stores; ++turn) {
    const int operand = turn < stores ? loads + turn : turn - stores;
    const int64_t first = std::abs(left.strides[operand]);
    const int64_t second = std::abs(right.strides[operand]);
    if (first != 0 && second != 0 && first != second) return first < second ? -1 : 1;
  }
  return 0;
}

void bring_forward(Loops& loops, int from, int to) {
  std::rotate(loops.begin() + to, loops.begin() + from, loops.begin() + from + 1);
}

// By insertion, since broadcasting leaves the order partial.
void sort(Loops& loops, int loads, int stores) {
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

bool continues(const Loop& inner, const Loop& outer, int operands) {
  for (int operand = 0; operand < operands; ++operand) {
    if (outer.strides[operand] != inner.strides[operand] * inner.size) return false;
  }
  return inner.reduced == outer.reduced;
}

// The loop along which some operand lies closer than along the innermost, or else 0.
int transposed_loop(const Loops& loops, int operands) {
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

// Tiles are whole granules where they can be, so that operands are used where they lie.
void choose_tile(Loops& loops, int operands, int64_t capacity) {
  int64_t widest = capacity;
  if (const int transposed = transposed_loop(loops, operands); transposed != 0) {
    bring_forward(loops, transposed, 1);
    widest =
        std::max(capacity / std::min(loops[1].size, square_side) / granule, int64_t{1}) * granule;
  }
  if (loops[0].size * loops[1].size < 4 * granule) {
    const auto* longest = std::ranges::max_element(loops.begin() + 1, loops.end(), {}, &Loop::size);
    bring_forward(loops, static_cast<int>(longest - loops.begin()), 1);
  }
  const int64_t columns = std::min(loops[0].size, widest);
  int64_t rows = capacity / columns;
  if (rows < loops[1].size) {
    const int64_t multiple = granule / std::gcd(granule, columns);
    if (rows >= multiple) rows -= rows % multiple;
  }
  loops[0].tile = columns;
  loops[1].tile = std::min(rows, loops[1].size);
}

}  // namespace

Nest::Nest(const Program& program, const Schedule& schedule, Inputs inputs, Outputs outputs) {
  Loops axes;
  list_axes(program, schedule, inputs, outputs, axes);
  const int loads = schedule.loads.size();
  sort(axes, loads, schedule.stores.size());
  for (const Loop& axis : axes) {
    if (!loops.empty() && continues(loops.back(), axis, loads + program.results.size())) {
      loops[loops.size() - 1].size *= axis.size;
    } else {
      loops.push_back(axis);
    }
  }
  while (loops.size() < 2) loops.push_back({.size = 1, .tile = 1});

  int64_t capacity = max_tile;
  while (schedule.slot_count * (capacity * schedule.slot_bytes + slot_gap) > scratch_bytes) {
    capacity /= 2;
  }
  choose_tile(loops, loads + schedule.stores.size(), capacity);
  const int64_t elements = round_up(loops[0].tile * loops[1].tile, granule);
  slot_stride = elements * schedule.slot_bytes + slot_gap;
  for (Loop& loop : loops) {
    loop.tiles = loop.tile == loop.size ? 1 : divide_up(loop.size, loop.tile);
    (loop.reduced ? reduced_tiles : kept_tiles) *= loop.tiles;
  }
}

void Nest::seek(bool reduced, int64_t index, Position& position) const {
  for (int level = 0; level < loops.size(); ++level) {
    const Loop& loop = loops[level];
    if (loop.reduced != reduced || loop.tiles == 1) continue;
    const int64_t carry = index < loop.tiles ? 0 : index / loop.tiles;
    position[level] = (index - carry * loop.tiles) * loop.tile;
    index = carry;
  }
}

}  // namespace treadle::cpu::programs
