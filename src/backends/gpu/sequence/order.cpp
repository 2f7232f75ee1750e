#include "backends/gpu/sequence/order.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/arithmetic.h"
#include "core/gpu/queue.h"

namespace treadle::gpu::sequence {

void order_rows(Device device, const Ordering& ordering) {
  const int64_t length = ordering.length;
  if (ordering.rows == 0 || ordering.wanted == 0) return;
  const bool narrow =
      (ordering.dtype == DType::float32 || ordering.fits_int32) && length <= UINT32_MAX;
  const int variant = narrow ? narrow_entries : wide_entries;

  Queue queue(device);
  Runs runs{.span = std::min<int64_t>(std::bit_ceil<uint64_t>(length), sort_slots)};
  const int64_t first_runs = divide_up(length, runs.span);
  runs.pitch = std::min(first_runs * std::min(runs.span, ordering.wanted), length);
  const auto room = [&]() -> void* {
    return queue.scratch<uint64_t>(ordering.rows * runs.pitch * (narrow ? 1 : 2));
  };
  if (first_runs > 1) runs.entries = room();
  void* spare = first_runs > 2 ? room() : nullptr;

  queue.launch(SortRuns{ordering, runs},
               {.blocks = {divide_up(ordering.rows * first_runs, sort_slots / runs.span)},
                .threads = sort_threads,
                .variant = variant});
  for (; runs.span < length; runs.span *= 2) {
    const int64_t blocks_per_run = divide_up(std::min(runs.span, ordering.wanted), merge_slots);
    queue.launch(MergeRuns{ordering, runs, spare},
                 {.blocks = {ordering.rows * divide_up(length, runs.span) * blocks_per_run},
                  .threads = merge_threads,
                  .variant = variant});
    std::swap(runs.entries, spare);
  }
}

}  // namespace treadle::gpu::sequence
