// A merge sort. Entries include their positions, so no two are equal, and any way of sorting them
// is stable.

#include "backends/common/order_key.h"
#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/sequence/args.h"
#include "backends/gpu/sequence/with_type.cuh"
#include "core/arithmetic.h"

namespace treadle::gpu::sequence {
namespace {

struct NarrowEntry {
  uint64_t bits;

  __device__ static NarrowEntry of(uint64_t key, int64_t position) {
    return {key << 32 | static_cast<uint32_t>(position)};
  }
  __device__ int64_t position() const { return static_cast<uint32_t>(bits); }
  __device__ bool operator<(const NarrowEntry& other) const { return bits < other.bits; }
};

struct alignas(16) WideEntry {
  uint64_t key;
  uint64_t place;

  __device__ static WideEntry of(uint64_t key, int64_t position) {
    return {key, static_cast<uint64_t>(position)};
  }
  __device__ int64_t position() const { return static_cast<int64_t>(place); }
  __device__ bool operator<(const WideEntry& other) const {
    return key != other.key ? key < other.key : place < other.place;
  }
};

__device__ uint64_t key_at(const Ordering& ordering, int64_t offset) {
  uint64_t key = with_type(ordering.values, ordering.dtype,
                           [offset](const auto* values) { return key_of(values[offset]); });
  if (ordering.fits_int32) key += uint64_t{1} << 31;
  return ordering.descending ? ~key : key;
}

// Sorts each `span` of the slots. A merge starts by comparing mirrored slots, so all runs ascend.
template <class Entry>
__device__ void bitonic_sort(Entry* slots, int span) {
  for (int half = 1; half < span; half *= 2) {
    for (int distance = half; distance > 0; distance /= 2) {
#pragma unroll
      for (int first = 0; first < sort_slots / 2; first += sort_threads) {
        const int pair = first + static_cast<int>(threadIdx.x);
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == half ? 2 * half - 1 : distance);
        const Entry left = slots[low];
        const Entry right = slots[high];
        if (right < left) {
          slots[low] = right;
          slots[high] = left;
        }
      }
      __syncthreads();
    }
  }
}

template <class Entry>
__global__ void __launch_bounds__(sort_threads) sort_runs(const SortRuns args) {
  const Ordering& ordering = args.ordering;
  const int span = static_cast<int>(args.runs.span);
  const int64_t runs = divide_up(ordering.length, span);
  // A block has one run of a long row, or several whole rows.
  const int64_t first_row = int64_t{blockIdx.x} * (sort_slots / span) / runs;
  const int64_t run = blockIdx.x % runs;
  if (span == sort_slots && ordering.needed != nullptr && ordering.needed[first_row] == 0) return;

  Entry* slots = shared<Pack<Entry, sort_slots>>().items;
#pragma unroll
  for (int first = 0; first < sort_slots; first += sort_threads) {
    const int slot = first + static_cast<int>(threadIdx.x);
    const int64_t row = first_row + slot / span;
    const int64_t position = run * span + slot % span;
    slots[slot] = row < ordering.rows && position < ordering.length
                      ? Entry::of(key_at(ordering, row * ordering.stride + position), position)
                      : Entry::of(~uint64_t{0}, -1);
  }
  __syncthreads();
  bitonic_sort(slots, span);

  const int64_t kept = min(args.runs.span, ordering.wanted);
  for (int slot = static_cast<int>(threadIdx.x); slot < sort_slots; slot += sort_threads) {
    const int64_t row = first_row + slot / span;
    const int rank = slot % span;
    if (row >= ordering.rows || rank >= min(kept, ordering.length - run * span)) continue;
    if (runs == 1) {
      ordering.positions[row * ordering.wanted + rank] = slots[slot].position();
    } else {
      static_cast<Entry*>(args.runs.entries)[row * args.runs.pitch + run * kept + rank] =
          slots[slot];
    }
  }
}

// Raises each count from zero to the number of `sorted`, which isn't empty, that come before its
// entry. The searches go in step, so that their loads overlap.
template <class Entry, int Count>
__device__ void count_earlier(const Entry (&entries)[Count], const Entry* sorted, int64_t size,
                              int64_t (&counts)[Count]) {
  int64_t step = 1;
  while (2 * step <= size) step *= 2;
  for (; step > 0; step /= 2) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int64_t tried = min(counts[i] + step, size);
      const Entry other = sorted[tried - 1];
      counts[i] = other < entries[i] ? tried : counts[i];
    }
  }
}

// An entry's new rank is its old one, plus the number of earlier entries in the other run.
template <class Entry>
__global__ void __launch_bounds__(merge_threads) merge_runs(const MergeRuns args) {
  constexpr int per_thread = merge_slots / merge_threads;
  const Ordering& ordering = args.ordering;
  const int64_t span = args.runs.span;
  const int64_t runs = divide_up(ordering.length, span);
  const int64_t kept = min(span, ordering.wanted);
  const int64_t blocks_per_run = divide_up(kept, merge_slots);
  const int64_t first = blockIdx.x % blocks_per_run * merge_slots + threadIdx.x;
  const int64_t run = blockIdx.x / blocks_per_run % runs;
  const int64_t row = blockIdx.x / blocks_per_run / runs;
  const int64_t size = min(kept, ordering.length - run * span);
  if (first >= size || (ordering.needed != nullptr && ordering.needed[row] == 0)) return;

  const Entry* from = static_cast<const Entry*>(args.runs.entries) + row * args.runs.pitch;
  Entry entries[per_thread];
#pragma unroll
  for (int i = 0; i < per_thread; ++i)
    entries[i] = from[run * kept + min(first + i * merge_threads, size - 1)];
  int64_t earlier[per_thread] = {};
  if (const int64_t other = run ^ 1; other < runs)
    count_earlier(entries, from + other * kept, min(kept, ordering.length - other * span), earlier);

  const int64_t merged_start = row * args.runs.pitch + run / 2 * min(2 * span, ordering.wanted);
#pragma unroll
  for (int i = 0; i < per_thread; ++i) {
    const int64_t index = first + i * merge_threads;
    const int64_t rank = index + earlier[i];
    if (index >= size || rank >= ordering.wanted) continue;
    if (runs == 2) {
      ordering.positions[row * ordering.wanted + rank] = entries[i].position();
    } else {
      static_cast<Entry*>(args.merged)[merged_start + rank] = entries[i];
    }
  }
}

const Registered sort_narrow(sort_runs<NarrowEntry>, narrow_entries);
const Registered sort_wide(sort_runs<WideEntry>, wide_entries);
const Registered merge_narrow(merge_runs<NarrowEntry>, narrow_entries);
const Registered merge_wide(merge_runs<WideEntry>, wide_entries);

}  // namespace
}  // namespace treadle::gpu::sequence
