#pragma once

#include <algorithm>
#include <cstdint>

#include "core/thread_pool.h"

namespace treadle::cpu {

// Calls `visit(row)` for each row, in tasks that are large enough to be worth a thread.
template <class Visit>
void for_rows(int64_t rows, int64_t columns, const Visit& visit) {
  constexpr int64_t elements_per_task = 8192;
  parallel_ranges(rows, elements_per_task / std::max<int64_t>(columns, 1),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t row = begin; row < end; ++row) visit(row);
                  });
}

}  // namespace treadle::cpu
