#include "backends/support.h"
#include "ops/linear.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using testing::gaussian;

// More outputs than are unpacked at a time, and no size that fills its panels.
constexpr int64_t rows = 5;
constexpr int64_t inputs = 71;
constexpr int64_t outputs = 403;

void expect_the_dense_gradient(WeightType type, bool gated, double tolerance) {
  Tensors parts{gaussian({outputs, inputs}, 1, 0.1F)};
  if (gated) parts.push_back(gaussian({outputs, inputs}, 2, 0.1F));
  const Tensor x = parameter(gaussian({rows, inputs}, 3));
  const Tensor packed =
      linear(x, pack_weight(parts, type, gated), {.activation = Activation::silu});
  const auto product = [&](const Tensor& part) {
    return nn::linear(astype(x, DType::float64), part);
  };
  const Tensor dense =
      gated ? nn::silu(product(parts[0])) * product(parts[1]) : nn::silu(product(parts[0]));

  const Tensor seed = gaussian({rows, outputs}, 4);
  const Tensor actual = gradients({packed}, {x}, {{seed}})[0];
  const Tensor expected = gradients({dense}, {x}, {{astype(seed, DType::float64)}})[0];
  EXPECT_LT(testing::relative_error(packed, to_vector<double>(dense)), tolerance) << name_of(type);
  EXPECT_LT(testing::relative_error(actual, to_vector<double>(expected)), tolerance)
      << name_of(type);
}

TEST(PackedGradients, EveryWeightTypeGivesTheDenseGradientWithinItsRounding) {
  for (const bool gated : {false, true}) {
    expect_the_dense_gradient(WeightType::float32, gated, 1e-6);
    expect_the_dense_gradient(WeightType::float16, gated, 1e-3);
    expect_the_dense_gradient(WeightType::bfloat16, gated, 5e-3);
    expect_the_dense_gradient(WeightType::int16, gated, 1e-3);
    expect_the_dense_gradient(WeightType::int8, gated, 3e-2);
    expect_the_dense_gradient(WeightType::int4, gated, 0.2);
  }
}

}  // namespace
}  // namespace treadle
