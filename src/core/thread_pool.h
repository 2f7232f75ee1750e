#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace treadle {

inline constexpr int max_threads = 1024;

// Sets how many threads, itself included, the current thread's parallel loops use while it lives.
// 0 is every usable core.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

int thread_count();

// Calls `task(index)` once for each index below `count`, on the process's one pool, and rethrows
// the first exception. Which thread runs an index is not defined, so a result must not depend on
// it. A nested loop, or one that finds the pool busy, runs on the calling thread.
void parallel_for(int64_t count, FunctionRef<void(int64_t index)> task);

// The same over consecutive ranges of `grain` indices; the last may be shorter.
void parallel_ranges(int64_t count, int64_t grain,
                     FunctionRef<void(int64_t begin, int64_t end)> task);

}  // namespace treadle
