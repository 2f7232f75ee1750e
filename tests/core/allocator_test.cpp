#include "core/allocator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <span>
#include <vector>

namespace treadle {
namespace {

TEST(Allocator, BlocksNeverOverlapAndMergeWhenFree) {
  CachingAllocator allocator;
  std::mt19937 random(1);
  std::vector<std::span<std::byte>> live(50);
  std::vector<CachingAllocator::Block*> blocks(live.size());
  const auto release = [&](size_t slot) {
    if (live[slot].empty()) return;
    const std::vector expected(live[slot].size(), static_cast<std::byte>(slot));
    EXPECT_EQ(std::memcmp(live[slot].data(), expected.data(), expected.size()), 0);
    allocator.release(blocks[slot]);
  };
  for (int round = 0; round < 2000; ++round) {
    const size_t slot = random() % live.size();
    release(slot);
    const size_t bytes = 1 + random() % 5000;
    blocks[slot] = allocator.allocate(static_cast<int64_t>(bytes));
    live[slot] = {blocks[slot]->memory(), bytes};
    ASSERT_EQ(reinterpret_cast<uintptr_t>(live[slot].data()) % CachingAllocator::alignment, 0);
    std::memset(live[slot].data(), static_cast<int>(slot), bytes);
  }
  for (size_t slot = 0; slot < live.size(); ++slot) release(slot);
  EXPECT_EQ(allocator.usage().in_use, 0);
  allocator.allocate(CachingAllocator::segment_bytes);
  EXPECT_EQ(allocator.usage().reserved, CachingAllocator::segment_bytes);
}

TEST(Allocator, FillsTheSmallestHoleThatFits) {
  CachingAllocator allocator;
  std::vector<CachingAllocator::Block*> holes;
  std::vector<std::byte*> places;
  for (const int64_t bytes : {900'000, 100'032, 99'968, 300'000}) {
    places.push_back(holes.emplace_back(allocator.allocate(bytes))->memory());
    allocator.allocate(1);  // keeps the holes apart
  }
  for (auto* hole : holes) allocator.release(hole);
  EXPECT_EQ(allocator.allocate(100'000)->memory(), places[1]);
  EXPECT_EQ(allocator.allocate(100'000)->memory(), places[3]);
  EXPECT_EQ(allocator.allocate(400'000)->memory(), places[0]);
}

TEST(Allocator, ReservesLittleMoreThanThePeakUnderChurn) {
  CachingAllocator allocator;
  std::mt19937 random(2);
  std::vector<CachingAllocator::Block*> blocks(3000);
  int64_t peak = 0;
  for (int round = 0; round < 100'000; ++round) {
    auto*& block = blocks[random() % blocks.size()];
    if (block != nullptr) allocator.release(block);
    block = allocator.allocate(static_cast<int64_t>(random() % 40'000));
    peak = std::max(peak, allocator.usage().in_use);
  }
  EXPECT_LE(allocator.usage().reserved, peak * 9 / 8 + CachingAllocator::segment_bytes);
}

TEST(Allocator, GivesBackWhatIsIdleBeyondItsLimit) {
  CachingAllocator allocator;
  std::vector<CachingAllocator::Block*> blocks(8);
  for (auto*& block : blocks) block = allocator.allocate(CachingAllocator::segment_bytes);
  for (auto* block : blocks) allocator.release(block);
  EXPECT_EQ(allocator.usage().reserved, CachingAllocator::max_idle_bytes);
  CachingAllocator::Block* kept = allocator.allocate(1);
  allocator.trim();
  EXPECT_EQ(allocator.usage().reserved, CachingAllocator::segment_bytes);
  allocator.release(kept);
}

TEST(Allocator, KeepsOnlyTheLatestHugeBlockOfALoopThatRepeatsIt) {
  CachingAllocator allocator;
  const auto reserved_after = [&](int64_t segments) {
    allocator.release(allocator.allocate(segments * CachingAllocator::segment_bytes));
    return allocator.usage().reserved / CachingAllocator::segment_bytes;
  };
  EXPECT_EQ(reserved_after(8), 0);
  EXPECT_EQ(reserved_after(8), 8);
  EXPECT_EQ(reserved_after(7), 8);
  EXPECT_EQ(reserved_after(9), 9);
  allocator.trim();
  EXPECT_EQ(reserved_after(5), 0);
  EXPECT_EQ(reserved_after(20), 0);
}

}  // namespace
}  // namespace treadle
