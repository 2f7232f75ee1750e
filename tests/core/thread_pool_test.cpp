#include "core/thread_pool.h"

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "core/platform/cores.h"
#include "support/errors.h"
#include "support/forked_child.h"
#include "support/scratch.h"

namespace treadle {
namespace {

bool visits_each_index_once(int64_t count) {
  std::vector<int> visits(count);
  parallel_for(count, [&](int64_t index) { ++visits[index]; });
  return visits == std::vector(count, 1);
}

// Returns only if `threads` tasks run at the same time.
void meet(int threads) {
  const ThreadLimit limit(threads);
  std::latch all(threads);
  parallel_for(threads, [&](int64_t) { all.arrive_and_wait(); });
}

TEST(ThreadPool, VisitsEachIndexOnceForCallersThatCompete) {
  std::atomic<int> faults = 0;
  {
    std::vector<std::jthread> callers;
    for (int threads = 1; threads <= 4; ++threads) {
      callers.emplace_back([&faults, threads] {
        const ThreadLimit limit(threads);
        for (int count = 0; count < 300; ++count) faults += visits_each_index_once(count) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(faults, 0);
}

TEST(ThreadPool, NestedLoopsAndRangesCoverEverything) {
  const ThreadLimit limit(3);
  std::atomic<int64_t> total = 0;
  parallel_for(5, [&](int64_t) {
    parallel_ranges(100, 7, [&](int64_t begin, int64_t end) { total += end - begin; });
  });
  EXPECT_EQ(total, 500);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  const ThreadLimit limit(3);
  const auto task = [](int64_t index) {
    if (index == 77) throw NumericError("seventy-seven");
  };
  EXPECT_ERROR(parallel_for(100, task), NumericError, "seventy-seven");
  EXPECT_TRUE(visits_each_index_once(100));
  EXPECT_ERROR(ThreadLimit(-1), ArgumentError, "not -1");
}

TEST(ThreadPool, AForkedChildGetsThreadsOfItsOwn) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "the thread sanitizer can't start threads after a fork";
#endif
  meet(3);
  EXPECT_TRUE(testing::holds_in_a_forked_child([] {
    meet(3);
    return true;
  }));
}

TEST(Cores, ReadsBothKindsOfCgroupQuota) {
  const testing::ScratchFolder folder;
  const auto limit = [&](const char* name) {
    return platform::cgroup_core_limit(folder.path() / name);
  };
  folder.write("new/cpu.max", "250000 100000\n");
  folder.write("free/cpu.max", "max 100000\n");
  folder.write("old/cpu.cfs_quota_us", "50000\n");
  folder.write("old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limit("new"), 3);
  EXPECT_EQ(limit("old"), 1);
  EXPECT_EQ(limit("free"), std::nullopt);
  EXPECT_EQ(limit("none"), std::nullopt);
}

}  // namespace
}  // namespace treadle
