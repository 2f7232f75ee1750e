#include "treadle/tensor.h"

#include <array>
#include <memory>
#include <vector>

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

}  // namespace
}  // namespace treadle
