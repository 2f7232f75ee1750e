#include <algorithm>
#include <cmath>

#include "backends/cpu/lasting.h"
#include "backends/cpu/vector/targets.h"
#include "backends/optimizer_kernels.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/sparse_adam.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats constant(double value) {
  return splat(static_cast<float>(value));
}

// 1 − exp(x) for x up to 0. Near 0 it is a series, which doesn't cancel.
HWY_INLINE Floats complement_of_exp(Floats x) {
  Floats series = hn::MulAdd(splat(1.0F / 120), x, splat(1.0F / 24));
  series = hn::MulAdd(series, x, splat(1.0F / 6));
  series = hn::MulAdd(series, x, splat(0.5F));
  series = hn::MulAdd(series, x, splat(1));
  return hn::IfThenElse(x > splat(-0.125F), hn::Neg(series * x), splat(1) - exp(x));
}

// NaN stays.
HWY_INLINE Floats clipped(Floats x, Floats lowest, Floats highest) {
  return hn::IfThenElse(x < lowest, lowest, hn::IfThenElse(x > highest, highest, x));
}

HWY_INLINE Floats limited(Floats x, double limit) {
  return limit == 0 ? x : clipped(x, constant(-limit), constant(limit));
}

HWY_INLINE Floats without_subnormals(Floats x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat(std::numeric_limits<float>::min()), x);
}

void update_range(const SparseAdamArgs& given, int64_t begin, int64_t end) {
  const SparseAdamArgs args = given;  // a copy, which the stores can't change
  const SparseAdamSettings& settings = args.settings;
  const Floats base_rate = constant(*args.rate);
  const Floats log_beta1 = constant(std::log(settings.beta1));
  const Floats log_beta2 = constant(std::log(settings.beta2));
  const Floats lowest = constant(lowest_adabound_rate(settings.beta2, *args.updates));
  const Floats highest = constant(highest_adabound_rate(settings.beta2, *args.updates));
  for (int64_t i = begin; i < end; i += lanes) {
    const int64_t count = end - i;
    Floats gradient = load(args.gradients + i, count);
    const auto skipped = (settings.skips_zeros ? gradient : splat(1)) == splat(0);
    if (hn::AllTrue(floats, skipped)) continue;

    const Floats weight = load(args.weights + i, count);
    const Floats old_first = load(args.first_moments + i, count);
    const Floats old_second = load(args.second_moments + i, count);
    const Floats old_steps = load(args.steps + i, count);
    gradient =
        limited(hn::MulAdd(constant(settings.l2_reg), weight, gradient), settings.gradient_limit);
    const Floats first = without_subnormals(
        hn::MulAdd(constant(settings.beta1), old_first, constant(1 - settings.beta1) * gradient));
    const Floats second = without_subnormals(hn::MulAdd(
        constant(settings.beta2), old_second, constant(1 - settings.beta2) * gradient * gradient));
    const Floats steps = old_steps + splat(1);
    const Floats rate = base_rate * hn::Sqrt(complement_of_exp(steps * log_beta2)) /
                        complement_of_exp(steps * log_beta1);
    Floats own_rate = rate / (hn::Sqrt(second) + constant(settings.epsilon));
    if (settings.adabound) own_rate = clipped(own_rate, lowest, highest);
    const Floats decay = hn::MulAdd(constant(settings.relative_decay), weight,
                                    hn::CopySign(constant(settings.absolute_decay), weight));
    const Floats next = limited(hn::NegMulAdd(own_rate, first, hn::NegMulAdd(rate, decay, weight)),
                                settings.weight_limit);

    store(hn::IfThenElse(skipped, weight, next), args.weights + i, count);
    store(hn::IfThenElse(skipped, old_first, first), args.first_moments + i, count);
    store(hn::IfThenElse(skipped, old_second, second), args.second_moments + i, count);
    store(hn::IfThenElse(skipped, old_steps, steps), args.steps + i, count);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle {
namespace cpu {

HWY_EXPORT(update_range);

namespace {

class CpuOptimizerKernels final : public OptimizerKernels {
 public:
  void sparse_adam(const SparseAdamArgs& args) const override {
    if (args.due != nullptr && !*args.due) return;
    parallel_ranges(args.count, 1 << 14, [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(update_range)(args, begin, end);
    });
  }
};

}  // namespace
}  // namespace cpu

const OptimizerKernels& OptimizerKernels::on_cpu() {
  return cpu::lasting<cpu::CpuOptimizerKernels>();
}

}  // namespace treadle
#endif
