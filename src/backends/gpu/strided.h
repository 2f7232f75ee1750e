#pragma once

#include <algorithm>

#include "core/arithmetic.h"
#include "core/gpu/queue.h"

namespace treadle::gpu {

// For a kernel of 256 threads that loops from `first_item()` in steps of `item_step()`.
inline Launch strided_over(int64_t items, int variant = 0) {
  constexpr int threads = 256;
  return {.blocks = {std::min(divide_up(items, threads), int64_t{1} << 20)},
          .threads = threads,
          .variant = variant};
}

}  // namespace treadle::gpu
