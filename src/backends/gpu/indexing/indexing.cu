#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/indexing/args.h"

namespace treadle::gpu::indexing {
namespace {

__global__ void __launch_bounds__(256) add_offsets(const AddOffsets args) {
  for (int64_t item = first_item(); item < args.walk.count; item += item_step()) {
    const Distances at = args.walk.at(item);
    const int64_t position = args.range.position_of(args.indices[at.plain]);
    if (position < 0) *args.alarm = 1;
    args.table[at.table] = (args.is_first ? 0 : args.table[at.table]) + position * args.stride;
  }
}

template <class T>
__device__ void move_as(unsigned char* to, const unsigned char* from) {
  *reinterpret_cast<T*>(to) = *reinterpret_cast<const T*>(from);
}

__device__ void move(unsigned char* to, const unsigned char* from, int bytes) {
  if (bytes == 16) return move_as<Pack<uint32_t, 4>>(to, from);
  if (bytes == 8) return move_as<uint64_t>(to, from);
  if (bytes == 4) return move_as<uint32_t>(to, from);
  if (bytes == 2) return move_as<uint16_t>(to, from);
  *to = *from;
}

__global__ void __launch_bounds__(256) gather(const Gather args) {
  const auto [indexed, plain, element_bytes, unit_bytes] = args.operands;
  for (int64_t item = first_item(); item < args.walk.count; item += item_step()) {
    const Distances at = args.walk.at(item);
    move(plain + at.plain * element_bytes,
         indexed + (at.indexed + args.table[at.table]) * element_bytes, unit_bytes);
  }
}

// One line's offsets, in order.
struct SortedLine {
  const int64_t* offsets;
  const int64_t* order;
  int64_t size;

  __device__ int64_t rival_at(int64_t rank) const { return size > 1 ? order[rank] : 0; }
  __device__ bool holds(int64_t rank, int64_t offset) const {
    return rank >= 0 && rank < size && offsets[rival_at(rank)] == offset;
  }

  // How many ranks from `first` on have its offset, in steps that double and then halve.
  __device__ int64_t run_from(int64_t first, int64_t offset) const {
    int64_t step = 1;
    while (holds(first + step, offset)) step *= 2;
    int64_t last = step / 2;
    for (step /= 4; step > 0; step /= 2) last += holds(first + last + step, offset) ? step : 0;
    return last + 1;
  }
};

// The first transfer to a target answers for a sum, and the last for what is set.
__global__ void __launch_bounds__(256) list_transfers(const ListTransfers args) {
  const int64_t size = args.rivals.count;
  for (int64_t item = first_item(); item < args.lines.count * size; item += item_step()) {
    const int64_t rank = item % size;
    const SortedLine line{args.table + (item - rank),
                          size > 1 ? args.order + (item - rank) : nullptr, size};
    const int64_t rival = line.rival_at(rank);
    const int64_t offset = line.offsets[rival];
    const bool answers = !line.holds(args.adds ? rank - 1 : rank + 1, offset);
    const Distances start = args.lines.at(item / size);
    args.transfers[item] = {start.indexed + offset, start.plain + args.rivals.at(rival).plain,
                            !answers    ? 0
                            : args.adds ? line.run_from(rank, offset)
                                        : 1};
  }
}

// Calls `visit(index, free position)` for this thread's share of `count` times the free positions.
template <class Visit>
__device__ void for_pairs(const Transfers& transfers, int64_t count, Visit visit) {
  const int64_t inner = transfers.free_innermost ? transfers.free.count : count;
  for (int64_t item = first_item(); item < count * transfers.free.count; item += item_step()) {
    const int64_t major = item / inner;
    const int64_t minor = item - major * inner;
    visit(transfers.free_innermost ? major : minor, transfers.free_innermost ? minor : major);
  }
}

__global__ void __launch_bounds__(256) scatter_setting(const Scatter args) {
  const Transfers& transfers = args.transfers;
  const Operands operands = transfers.operands;
  for_pairs(transfers, transfers.count, [&](int64_t index, int64_t position) {
    const Transfer transfer = transfers.list[index];
    if (transfer.count == 0) return;
    const Distances at = transfers.free.at(position);
    move(operands.indexed + (transfer.target + at.indexed) * operands.element_bytes,
         operands.plain + (transfer.source + at.plain) * operands.element_bytes,
         operands.unit_bytes);
  });
}

struct Truth {
  uint8_t value;

  __device__ Truth operator+(Truth other) const { return {value != 0 || other.value != 0}; }
};

// Calls `visit` with a number that adds as the dtype does.
template <class Visit>
__device__ void with_addend(DType dtype, Visit visit) {
  if (dtype == DType::float32) return visit(float{});
  if (dtype == DType::float64) return visit(double{});
  if (dtype == DType::boolean) return visit(Truth{});
  if (size_of(dtype) == 1) return visit(uint8_t{});
  if (size_of(dtype) == 2) return visit(uint16_t{});
  if (size_of(dtype) == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

template <class T>
__device__ T add_sources(T sum, const T* values, const Transfer* list, int64_t begin, int64_t end) {
#pragma unroll 4
  for (int64_t index = begin; index < end; ++index)
    sum = static_cast<T>(sum + values[list[index].source]);
  return sum;
}

__global__ void __launch_bounds__(256) sum_bundles(const SumBundles args) {
  const Transfers& transfers = args.transfers;
  for_pairs(transfers, transfers.count / transfers.bundle, [&](int64_t bundle, int64_t position) {
    const Transfer* list = transfers.list + bundle * transfers.bundle;
    if (list[0].target != list[transfers.bundle - 1].target) return;
    const int64_t start = transfers.free.at(position).plain;
    with_addend(transfers.dtype, [&](auto number) {
      using T = decltype(number);
      const T* values = reinterpret_cast<const T*>(transfers.operands.plain) + start;
      static_cast<T*>(transfers.bundle_sums)[bundle * transfers.free.count + position] =
          add_sources(values[list[0].source], values, list, 1, transfers.bundle);
    });
  });
}

__global__ void __launch_bounds__(256, 2) scatter_adding(const Scatter args) {
  const Transfers& transfers = args.transfers;
  for_pairs(transfers, transfers.count, [&](int64_t first, int64_t position) {
    const Transfer transfer = transfers.list[first];
    if (transfer.count == 0) return;
    const Distances at = transfers.free.at(position);
    const int64_t end = first + transfer.count;
    const int64_t size = transfers.bundle;
    with_addend(transfers.dtype, [&](auto number) {
      using T = decltype(number);
      const T* values = reinterpret_cast<const T*>(transfers.operands.plain) + at.plain;
      T& target = reinterpret_cast<T*>(transfers.operands.indexed)[transfer.target + at.indexed];
      T sum = static_cast<T>(target + values[transfer.source]);
      int64_t next = first + 1;
      if (transfer.count >= 2 * size) {
        const int64_t first_bundle = first / size + 1;
        sum = add_sources(sum, values, transfers.list, next, first_bundle * size);
        const T* sums = static_cast<const T*>(transfers.bundle_sums) + position;
#pragma unroll 4
        for (int64_t bundle = first_bundle; bundle < end / size; ++bundle)
          sum = static_cast<T>(sum + sums[bundle * transfers.free.count]);
        next = end / size * size;
      }
      target = add_sources(sum, values, transfers.list, next, end);
    });
  });
}

__global__ void __launch_bounds__(256) count_up(const CountUp args) {
  for (int64_t item = first_item(); item < args.count; item += item_step())
    args.numbers[item] = item;
}

const Registered offsets(add_offsets);
const Registered gathers(gather);
const Registered lists(list_transfers);
const Registered bundles(sum_bundles);
const Registered sets(scatter_setting, Scatter::setting);
const Registered adds(scatter_adding, Scatter::adding);
const Registered counts(count_up);

}  // namespace
}  // namespace treadle::gpu::indexing
