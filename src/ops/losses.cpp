// The losses of each element. Those over classes are in layers/class_losses.cpp.

#include "ops/losses.h"

#include "ops/layer_checks.h"
#include "treadle/reductions.h"

namespace treadle::nn {
namespace {

template <class Formula>
Tensor paired_loss(std::string_view op, const Tensor& input, const Tensor& target,
                   const LossOptions& options, const Formula& formula) {
  const Precision precision(op, {&input, &target});
  require_shape(op, "the target", target, input.shape());
  return reduced_loss(op, formula(precision.widen(input), precision.widen(target)), options);
}

// log(x), or log1p(x), kept above -100 and with a finite gradient.
Tensor bounded_log(const Tensor& x, bool plus_one) {
  const Tensor at_pole = equal(x, plus_one ? -1 : 0);
  const Tensor safe = where(at_pole, 1, x);
  return where(at_pole, -100, maximum(plus_one ? log1p(safe) : log(safe), -100));
}

}  // namespace

Tensor reduced_loss(std::string_view op, const Tensor& losses, const LossOptions& options) {
  require_broadcast(op, "the weight", options.weight, losses.shape());
  Tensor weighted =
      options.weight.defined() ? losses * astype(options.weight, losses.dtype()) : losses;
  if (options.reduction == Reduction::none) return weighted;
  return options.reduction == Reduction::sum ? sum(weighted) : mean(weighted);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return paired_loss("l1_loss", input, target, options,
                     [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return paired_loss("mse_loss", input, target, options,
                     [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, double delta,
                  const LossOptions& options) {
  require_positive("huber_loss", "delta", delta);
  return paired_loss("huber_loss", input, target, options, [&](const Tensor& x, const Tensor& y) {
    const Tensor error = x - y;
    const Tensor bounded = clip(error, -delta, delta);
    return bounded * (error - bounded * 0.5);
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return paired_loss("binary_cross_entropy", input, target, options,
                     [](const Tensor& x, const Tensor& y) {
                       return (y - 1) * bounded_log(-x, true) - y * bounded_log(x, false);
                     });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options, const Tensor& pos_weight) {
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  return paired_loss(op, input, target, options, [&](const Tensor& x, const Tensor& y) {
    require_broadcast(op, "pos_weight", pos_weight, x.shape());
    const Tensor positive = pos_weight.defined() ? y * astype(pos_weight, y.dtype()) : y;
    return positive * logaddexp(-x, 0) + (1 - y) * logaddexp(x, 0);
  });
}

Tensor gaussian_kl_divergence(const Tensor& mean, const Tensor& log_variance,
                              const LossOptions& options) {
  return paired_loss(
      "gaussian_kl_divergence", mean, log_variance, options,
      [](const Tensor& x, const Tensor& y) { return (square(x) + (expm1(y) - y)) * 0.5; });
}

}  // namespace treadle::nn
