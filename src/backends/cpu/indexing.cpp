// Gather and scatter. The indices first become one table of offsets, and then the selection is
// walked in runs along its innermost axis.

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "backends/common/selection_walk.h"
#include "backends/cpu/lasting.h"
#include "backends/indexing_kernels.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle {
namespace cpu {
namespace {

using namespace selecting;

constexpr int64_t elements_per_task = 32768;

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
  return cpu::lasting<cpu::CpuIndexingKernels>();
}

}  // namespace treadle
