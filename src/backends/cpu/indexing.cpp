// Gather and scatter. The indices first become one table of offsets, and then the selection is
// walked in runs along its innermost axis.

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "backends/indexing_kernels.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/thread_pool.h"

namespace treadle {
namespace cpu {
namespace {

constexpr int64_t elements_per_task = 32768;

// A distance, in elements, in each operand of a walk. The plain operand is the one that has an
// element for each position: a gather's result, a scatter's values, or an index tensor.
struct Distances {
  int64_t indexed = 0;
  int64_t plain = 0;
  int64_t table = 0;

  Distances plus(int64_t count, const Distances& step) const {
    return {indexed + count * step.indexed, plain + count * step.plain, table + count * step.table};
  }
  bool operator==(const Distances&) const = default;
};

struct Axis {
  int64_t size = 1;
  Distances step;
};

// The positions of a shape that has some, in row-major order, with axes merged where possible.
struct Walk {
  InlineVector<Axis, Shape::max_rank> axes;
  Distances origin;

  Walk(const Shape& shape, const Shape& indexed, const Shape& plain, const Shape& table) {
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

  // Calls `visit(start, run)` for each stretch of the innermost axis among those positions.
  void for_runs(int64_t begin, int64_t end,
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
};

Shape filled_like(Shape shape, int64_t value) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = value;
  return shape;
}

// Brings an index that isn't in [0, size) there, or throws.
int64_t mended(int64_t value, bool is_signed, int64_t size, const Selection& selection,
               int64_t named_axis) {
  const bool negative = is_signed && value < 0;
  const IndexMode mode = selection.mode;
  if (mode == IndexMode::raise && negative && value >= -size) return value + size;
  if (mode == IndexMode::clip && size > 0) return negative ? 0 : size - 1;
  if (mode == IndexMode::wrap && size > 0) {
    return negative ? (value + 1) % size + size - 1
                    : static_cast<int64_t>(static_cast<uint64_t>(value) % size);
  }
  fail<IndexError>("{}: index {} is out of range for axis {} with size {}", selection.op,
                   negative ? std::to_string(value) : std::to_string(static_cast<uint64_t>(value)),
                   named_axis, size);
}

// What the indices add to an element's offset in `x`, over the shape that they broadcast to.
Tensor offset_table(const Selection& selection, const Tensor& x, Inputs indices) {
  Shape shape = filled_like(selection.shape, 1);
  for (const Tensor& positions : indices) {
    for (int axis = 0; axis < positions.rank(); ++axis) {
      const int64_t size = positions.shape()[axis];
      if (size != 1) shape[axis + shape.rank() - positions.rank()] = size;
    }
  }
  Tensor table = Tensor::zeros(shape, DType::int64);
  const int64_t count = count_of(shape);
  for (int axis = 0, next = 0; axis < x.rank() && count > 0; ++axis) {
    if (selection.sources[axis] != Selection::by_index) continue;
    const int64_t named_axis = selection.named_axes[next];
    const Tensor& positions = indices[next++];
    const Walk walk(shape, filled_like(shape, 0), broadcast_strides(positions, shape),
                    table.strides());
    walk.for_runs(0, count, [&](const Distances& start, const Axis& run) {
      const int64_t size = x.shape()[axis];
      const int64_t stride = x.strides()[axis];
      const int64_t* from = positions.data<int64_t>() + start.plain;
      int64_t* to = table.data<int64_t>() + start.table;
      for (int64_t i = 0, length = run.size, step = run.step.plain; i < length; ++i) {
        int64_t value = from[i * step];
        if (value < 0 || value >= size) [[unlikely]] {
          value = mended(value, positions.dtype() == DType::int64, size, selection, named_axis);
        }
        to[i] += value * stride;
      }
    });
  }
  return table;
}

Walk walk_of(const Selection& selection, const Tensor& x, const Tensor& plain,
             const Tensor& table) {
  const Shape& shape = selection.shape;
  Shape indexed = filled_like(shape, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t source = selection.sources[axis];
    if (source != Selection::by_index && x.shape()[axis] != 1) indexed[source] = x.strides()[axis];
  }
  return {shape, indexed, broadcast_strides(plain, shape), broadcast_strides(table, shape)};
}

struct Read {
  template <class T>
  static void one(const T& indexed, T& plain) {
    plain = indexed;
  }
  template <class T>
  static void row(const T* indexed, T* plain, int64_t count) {
    std::memcpy(plain, indexed, count * sizeof(T));
  }
};

struct Set {
  template <class T>
  static void one(T& indexed, T plain) {
    indexed = plain;
  }
  template <class T>
  static void row(T* indexed, const T* plain, int64_t count) {
    std::memcpy(indexed, plain, count * sizeof(T));
  }
};

template <class Combine>
struct Accumulate {
  template <class T>
  static void one(T& indexed, T plain) {
    indexed = static_cast<T>(Combine{}(indexed, plain));
  }
  template <class T>
  static void row(T* indexed, const T* plain, int64_t count) {
    // A block of fixed size that overlaps nothing is what compilers vectorize at every level.
    constexpr int64_t block = 16 / sizeof(T);
    int64_t i = 0;
    for (; i + block <= count; i += block) {
      T added[block];
      std::memcpy(added, plain + i, sizeof added);
      for (int64_t lane = 0; lane < block; ++lane) one(indexed[i + lane], added[lane]);
    }
    for (; i < count; ++i) one(indexed[i], plain[i]);
  }
};

struct Addresses {
  void* indexed;
  void* plain;
  const int64_t* table;
};

template <class Action, class T>
void move_run(const Addresses& addresses, const Distances& start, const Axis& run) {
  T* indexed = static_cast<T*>(addresses.indexed) + start.indexed;
  T* plain = static_cast<T*>(addresses.plain) + start.plain;
  const int64_t* offsets = addresses.table + start.table;
  const auto [size, step] = run;
  if (step == Distances{.indexed = 1, .plain = 1, .table = 0}) {
    return Action::row(indexed + *offsets, plain, size);
  }
  for (int64_t i = 0; i < size; ++i) {
    Action::one(indexed[offsets[i * step.table] + i * step.indexed], plain[i * step.plain]);
  }
}

using Mover = void (*)(const Addresses&, const Distances&, const Axis&);

template <class Action>
Mover mover_of_bits(DType dtype) {
  const int64_t size = size_of(dtype);
  if (size == 1) return move_run<Action, uint8_t>;
  if (size == 2) return move_run<Action, uint16_t>;
  if (size == 4) return move_run<Action, uint32_t>;
  return move_run<Action, uint64_t>;
}

Mover adder_of(DType dtype) {
  using Add = Accumulate<std::plus<>>;
  if (dtype == DType::float32) return move_run<Add, float>;
  if (dtype == DType::float64) return move_run<Add, double>;
  if (dtype == DType::boolean) return move_run<Accumulate<std::logical_or<>>, uint8_t>;
  return mover_of_bits<Add>(dtype);
}

void move(const Walk& walk, int64_t begin, int64_t end, Mover mover, const Addresses& addresses) {
  walk.for_runs(begin, end,
                [&](const Distances& start, const Axis& run) { mover(addresses, start, run); });
}

class CpuIndexingKernels final : public IndexingKernels {
 public:
  void gather(const Selection& selection, const Tensor& x, Inputs indices,
              const Tensor& result) const override {
    const Tensor table = offset_table(selection, x, indices);
    const int64_t count = count_of(selection.shape);
    if (count == 0) return;
    const Walk walk = walk_of(selection, x, result, table);
    const Addresses addresses{x.data(), result.data(), table.data<int64_t>()};
    const Mover mover = mover_of_bits<Read>(x.dtype());
    parallel_ranges(count, elements_per_task,
                    [&](int64_t begin, int64_t end) { move(walk, begin, end, mover, addresses); });
  }

  void scatter(const Selection& selection, Write write, const Tensor& values, Inputs indices,
               const Tensor& target) const override {
    const Tensor table = offset_table(selection, target, indices);
    const int64_t count = count_of(selection.shape);
    if (count == 0) return;
    const Walk walk = walk_of(selection, target, values, table);
    const Addresses addresses{target.data(), values.data(), table.data<int64_t>()};
    const DType dtype = target.dtype();
    const Mover mover = write == Write::set ? mover_of_bits<Set>(dtype) : adder_of(dtype);

    // Threads share an axis that runs along the target, since their writes then can't meet. Each
    // takes at least a few cache lines of it.
    const Axis* shared = std::find_if(walk.axes.begin(), walk.axes.end(),
                                      [](const Axis& axis) { return axis.step.indexed != 0; });
    if (shared == walk.axes.end()) return move(walk, 0, count, mover, addresses);
    const int64_t across = count / shared->size;
    const int64_t grain =
        std::max({divide_up(shared->size, thread_count()), divide_up(elements_per_task, across),
                  divide_up(64, std::abs(shared->step.indexed))});
    parallel_ranges(shared->size, grain, [&](int64_t begin, int64_t end) {
      Walk part = walk;
      part.origin = walk.origin.plus(begin, shared->step);
      part.axes[static_cast<int>(shared - walk.axes.begin())].size = end - begin;
      move(part, 0, (end - begin) * across, mover, addresses);
    });
  }

  void count_up(const Tensor& result) const override {
    int64_t* numbers = result.data<int64_t>();
    parallel_ranges(result.element_count(), elements_per_task, [&](int64_t begin, int64_t end) {
      std::iota(numbers + begin, numbers + end, begin);
    });
  }
};

}  // namespace
}  // namespace cpu

const IndexingKernels& IndexingKernels::on_cpu() {
  static const auto* const kernels = new cpu::CpuIndexingKernels;
  return *kernels;
}

}  // namespace treadle
