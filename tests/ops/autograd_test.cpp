#include "treadle/autograd.h"

#include <cmath>
#include <thread>

#include "support/errors.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

double number(const Tensor& x) {
  return item(x).as<double>();
}

TEST(Autograd, NestedGradientsMatchClosedForms) {
  ScalarFunction function = [](const Tensors& x) { return sin(2 * x[0]); };
  for (int order = 1; order <= 4; ++order) {
    function = [inner = grad(function)](const Tensors& x) { return inner(x)[0]; };
    const Tensor found = function({full({}, 0.3, DType::float64)});
    EXPECT_NEAR(number(found), std::pow(2, order) * std::sin(0.6 + order * M_PI / 2), 1e-12);
    EXPECT_FALSE(requires_grad(found));
  }
}

TEST(Autograd, ViewsAndWritesPassTheSecondOrderCheck) {
  const Function function = [](const Tensors& x) {
    Tensor y = sin(swapaxes(flip(slice(x[0], 1, 0, 4, 2), 0), 0, 1));
    y *= select(x[0], 1, -1);
    return Tensors{prod(reshape(y, {-1})), logsumexp(broadcast_to(y, {2, 2, 3}), {.axes = 1})};
  };
  const std::vector<double> values{.1, .2, -.3, .4, .5, -.6, .7, 0, .9, .15, .25, -.35};
  EXPECT_NO_THROW(check_gradients(function, {from_values(values, {3, 4})}, {.order = 2}));
}

TEST(Autograd, TheCheckFindsAWrongRule) {
  const Function wrong =
      custom_gradient([](const Tensors& x) { return Tensors{x[0] * x[0]}; },
                      [](const Tensors& x, const Tensors& /*y*/, const Tensors& gradients) {
                        return Tensors{2 * stop_gradient(x[0]) * gradients[0]};
                      });
  EXPECT_NO_THROW(check_gradients(wrong, {ones({2})}));
  EXPECT_ERROR(check_gradients(wrong, {ones({2})}, {.order = 2}), GradientError, "at order 2");
}

TEST(Autograd, ALongChainIsWalkedAndFreedWithoutRecursion) {
  const Tensor x = parameter(ones({}));
  Tensor y = x;
  for (int step = 0; step < 200'000; ++step) y = y + x;
  backward(y);
  EXPECT_EQ(number(grad_of(x)), 200'001);
}

TEST(Autograd, ThreadsAccumulateIntoOneLeaf) {
  const Tensor x = parameter(ones({3}));
  const auto work = [&] {
    for (int step = 0; step < 300; ++step) backward(sum(x * x));
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(to_vector<float>(grad_of(x)), std::vector<float>(3, 1200));
}

}  // namespace
}  // namespace treadle
