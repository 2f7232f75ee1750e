#include "gpu/support.h"

#include <limits>

namespace treadle::testing {
namespace {

TEST(Support, TensorsReturnFromTheGpuUnchanged) {
  const Tensor values = gaussian({3, 37}, 1);
  EXPECT_EQ(on_gpu(values).device(), gpu_device());
  EXPECT_TRUE(is_close(on_gpu(values), values, 0));
}

TEST(Support, ClosenessIsRefusedToOtherValuesAndShapes) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Tensor values = from_values<double>({1, NAN, infinity}, {3});
  EXPECT_TRUE(is_close(values, std::vector<double>{1.1, NAN, infinity}, 0.1));
  EXPECT_FALSE(is_close(values, std::vector<double>{1.3, NAN, infinity}, 0.1));
  EXPECT_FALSE(is_close(values, std::vector<double>{1, 0, infinity}, 0.1));
  EXPECT_FALSE(is_close(values, std::vector<double>{1, NAN, -infinity}, 0.1));
  EXPECT_FALSE(is_close(gaussian({2, 3}, 1), gaussian({3, 2}, 1), 0.1));
}

}  // namespace
}  // namespace treadle::testing
