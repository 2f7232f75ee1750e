#include <numbers>

#include "ops/layer_checks.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"
#include "treadle/random.h"

namespace treadle::nn {
namespace {

// Rounds a 16-bit result once, rather than at each step.
template <class Formula>
Tensor widened(std::string_view op, const Tensor& x, const Formula& formula) {
  const Precision precision(op, {&x});
  return precision.narrow(formula(precision.widen(x)));
}

}  // namespace

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return widened("leaky_relu", x,
                 [&](const Tensor& y) { return where(greater(y, 0), y, y * negative_slope); });
}

Tensor clipped_relu(const Tensor& x, double limit) {
  require_floating(x, "clipped_relu");
  require_positive("clipped_relu", "the limit", limit);
  return where(greater_equal(x, limit), limit, relu(x));
}

Tensor crelu(const Tensor& x, int axis) {
  require_floating(x, "crelu");
  return relu(concat({x, -x}, checked_axis(axis, x.rank(), "crelu")));
}

Tensor elu(const Tensor& x, double alpha) {
  return widened("elu", x, [&](const Tensor& y) {
    // The branch not taken must stay finite, or its gradient would be NaN.
    const Tensor positive = greater(y, 0);
    return where(positive, y, expm1(where(positive, 0, y)) * alpha);
  });
}

Tensor gelu(const Tensor& x, Approximation approximate) {
  return widened("gelu", x, [&](const Tensor& y) {
    using std::numbers::sqrt2;
    if (approximate == Approximation::none) return y * (erf(y * (sqrt2 / 2)) * 0.5 + 0.5);
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    constexpr double slope = 2 * sqrt2 * std::numbers::inv_sqrtpi;
    return y * sigmoid(y * (square(y) * (slope * 0.044715) + slope));
  });
}

Tensor silu(const Tensor& x) {
  return widened("silu", x, [](const Tensor& y) { return y * sigmoid(y); });
}

Tensor softplus(const Tensor& x, double beta) {
  require_positive("softplus", "beta", beta);
  return widened("softplus", x, [&](const Tensor& y) {
    return beta == 1 ? logaddexp(y, 0) : logaddexp(y * beta, 0) / beta;
  });
}

Tensor heaviside(const Tensor& x, double at_zero) {
  require_floating(x, "heaviside");
  return where(equal(x, 0), at_zero, relu(sign(x)));
}

Tensor dropout(const Tensor& x, double p, bool training) {
  require_floating(x, "dropout");
  require_between("dropout", "p", p, 0, 1);
  if (!training || p == 0) return x;
  return widened("dropout", x, [&](const Tensor& y) {
    const Tensor kept = random::bernoulli(y.shape(), 1 - p, random::default_state(), y.device());
    return where(kept, y * (p < 1 ? 1 / (1 - p) : 0), 0);
  });
}

}  // namespace treadle::nn
