// Extremes of rows, and places in a sorted list.

#include "backends/common/order_key.h"
#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/sequence/args.h"
#include "backends/gpu/sequence/with_type.cuh"
#include "core/arithmetic.h"

namespace treadle::gpu::sequence {
namespace {

struct Contender {
  uint64_t score;
  int64_t position;  // -1 if there is none, which as an unsigned number loses every tie
};

__device__ Contender better(Contender left, Contender right) {
  const bool first = static_cast<uint64_t>(left.position) < static_cast<uint64_t>(right.position);
  return left.score > right.score || (left.score == right.score && first) ? left : right;
}

// The best of a row's contenders from `first` to `end`, in steps of the lanes.
template <class T>
__device__ Contender best_of(const FindExtremes& args, const T* values, int64_t row, int64_t first,
                             int64_t end) {
  Contender best{0, -1};
#pragma unroll 4
  for (int64_t index = first; index < end; index += args.lanes) {
    const int64_t position =
        args.contenders != nullptr ? args.contenders[row * args.contender_count + index] : index;
    const T value = values[row * args.length + max(position, int64_t{0})];
    const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
    const uint64_t score = is_nan ? ~uint64_t{0} : args.largest ? key_of(value) : ~key_of(value);
    if (position >= 0 && !(is_nan && args.skip_nan)) best = better({score, position}, best);
  }
  return best;
}

__global__ void __launch_bounds__(256) find_extremes(const FindExtremes args) {
  const int64_t parts = divide_up(args.contender_count, extreme_part);
  const int64_t items = args.rows * parts * args.lanes;
  const int lane = lane_index() % args.lanes;
  for (int64_t item = first_item(); item < round_up(items, warp_size); item += item_step()) {
    const int64_t part = item / args.lanes;
    const int64_t begin = part % parts * extreme_part;
    const int64_t end = item < items ? min(begin + extreme_part, args.contender_count) : 0;
    Contender best = with_type(args.values, args.dtype, [&](const auto* values) {
      return best_of(args, values, part / parts, begin + lane, end);
    });
    for (int mask = args.lanes / 2; mask > 0; mask /= 2)
      best = better(best, shuffle_xor(best, mask));
    if (item >= items || lane != 0) continue;
    args.found[part] = best.position;
    if (best.position < 0 && args.alarm != nullptr) *args.alarm = 1;
  }
}

template <class T>
__device__ int64_t place_of(T value, const T* sorted, int64_t length, bool after_equals) {
  const uint64_t key = key_of(value);
  int64_t before = 0;
  for (int64_t left = length; left > 0;) {
    const int64_t half = left / 2;
    const uint64_t middle = key_of(sorted[before + half]);
    const bool passed = middle < key || (after_equals && middle == key);
    before += passed ? half + 1 : 0;
    left = passed ? left - half - 1 : half;
  }
  return before;
}

__global__ void __launch_bounds__(256) search_sorted(const SearchSorted args) {
  for (int64_t item = first_item(); item < args.count; item += item_step()) {
    args.positions[item] = with_type(args.values, args.dtype, [&](const auto* values) {
      return place_of(values[item], static_cast<decltype(values)>(args.sorted), args.length,
                      args.after_equals);
    });
  }
}

const Registered extremes(find_extremes);
const Registered search(search_sorted);

}  // namespace
}  // namespace treadle::gpu::sequence
