#include "treadle/tensor.h"

#include <cstring>
#include <random>
#include <vector>

#include "core/allocator.h"
#include "support/errors.h"

namespace treadle {
namespace {

TEST(Tensor, ViewsShareStorage) {
  const Tensor matrix = Tensor::of(std::vector<float>{0, 1, 2, 3, 4, 5}, {2, 3});
  const Tensor view = matrix.as_strided({2, 2}, {1, -3}, 4);
  EXPECT_EQ(view.data<float>(), matrix.data<float>() + 4);
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_TRUE(matrix.as_strided({1, 3}, {9, 1}, 3).is_contiguous());
}

TEST(Tensor, KeepsTheOwnerOfWrappedMemory) {
  auto values = std::make_shared<std::array<float, 3>>();
  const std::weak_ptr<void> watch = values;
  float* last = &values->back();
  Tensor reversed = Tensor::wrap(last, {3}, {-1}, DType::float32, std::move(values));
  EXPECT_EQ(reversed.as_strided({}, {}, -2).data<float>(), last - 2);
  EXPECT_ERROR(reversed.as_strided({}, {}, 1), ArgumentError, "leaves the storage");
  EXPECT_FALSE(watch.expired());
  reversed = {};
  EXPECT_TRUE(watch.expired());
}

TEST(Tensor, RefusesViewsAndSizesThatDontFit) {
  const Tensor matrix = Tensor::zeros({2, 3});
  EXPECT_ERROR(matrix.size(2), IndexError, "axis 2");
  EXPECT_ERROR(matrix.as_strided({2}, {-1}), ArgumentError, "leaves the storage");
  EXPECT_EQ(matrix.as_strided({4, 3}, {1, 1}).element_count(), 12);
  EXPECT_ERROR(matrix.as_strided({5, 3}, {1, 1}), ArgumentError, "leaves the storage");
  EXPECT_ERROR(Tensor::empty({-1}), ArgumentError, "[-1]");
  EXPECT_ERROR(Tensor::empty({int64_t{1} << 40, int64_t{1} << 40}), ArgumentError, "too large");
  EXPECT_ERROR(Tensor::empty({int64_t{1} << 50}), OutOfMemoryError, "cannot allocate");
}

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
