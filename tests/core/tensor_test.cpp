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
  const Tensor view = matrix.slice(-1, 1, 3).transpose(0, 1);
  EXPECT_EQ(view.shape(), (Shape{2, 2}));
  EXPECT_EQ(view.strides(), (Shape{1, 3}));
  EXPECT_EQ(view.data<float>(), matrix.data<float>() + 1);
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_TRUE(matrix.slice(0, 1, 2).is_contiguous());
}

TEST(Tensor, RefusesViewsAndSizesThatDontFit) {
  const Tensor matrix = Tensor::zeros({2, 3});
  EXPECT_ERROR(matrix.slice(1, 2, 4), ArgumentError, "2:4 is outside axis 1 of shape [2, 3]");
  EXPECT_ERROR(matrix.size(2), ArgumentError, "axis 2");
  EXPECT_ERROR(matrix.reshape({4}), ArgumentError, "as [4]");
  EXPECT_ERROR(matrix.transpose(0, 1).reshape({6}), ArgumentError, "strides [1, 3]");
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
  const auto release = [&](size_t slot) {
    if (live[slot].empty()) return;
    const std::vector expected(live[slot].size(), static_cast<std::byte>(slot));
    EXPECT_EQ(std::memcmp(live[slot].data(), expected.data(), expected.size()), 0);
    allocator.release(live[slot].data());
  };
  for (int round = 0; round < 2000; ++round) {
    const size_t slot = random() % live.size();
    release(slot);
    const size_t bytes = 1 + random() % 5000;
    live[slot] = {allocator.allocate(static_cast<int64_t>(bytes)), bytes};
    ASSERT_EQ(reinterpret_cast<uintptr_t>(live[slot].data()) % CachingAllocator::alignment, 0);
    std::memset(live[slot].data(), static_cast<int>(slot), bytes);
  }
  for (size_t slot = 0; slot < live.size(); ++slot) release(slot);
  EXPECT_EQ(allocator.usage().in_use, 0);
  allocator.allocate(CachingAllocator::segment_bytes);
  EXPECT_EQ(allocator.usage().reserved, CachingAllocator::segment_bytes);
}

TEST(Allocator, GivesBackWhatIsIdleBeyondItsLimit) {
  CachingAllocator allocator;
  std::vector<std::byte*> blocks(8);
  for (std::byte*& block : blocks) block = allocator.allocate(CachingAllocator::segment_bytes);
  for (std::byte* block : blocks) allocator.release(block);
  EXPECT_EQ(allocator.usage().reserved, CachingAllocator::max_idle_bytes);
}

}  // namespace
}  // namespace treadle
