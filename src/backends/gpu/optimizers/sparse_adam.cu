#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/optimizers/args.h"

namespace treadle::gpu::optimizers {
namespace {

// NaN stays.
__device__ float clipped(float x, double lowest, double highest) {
  const auto low = static_cast<float>(lowest);
  const auto high = static_cast<float>(highest);
  return x < low ? low : x > high ? high : x;
}

__device__ float limited(float x, double limit) {
  return limit == 0 ? x : clipped(x, -limit, limit);
}

__device__ float averaged(float before, float value, double kept) {
  return static_cast<float>(kept) * before + static_cast<float>(1 - kept) * value;
}

__global__ void __launch_bounds__(256) sparse_adam(const SparseAdam args) {
  if (args.due != nullptr && !*args.due) return;
  const SparseAdamSettings& settings = args.settings;
  for (int64_t i = first_item(); i < args.count; i += item_step()) {
    float gradient = args.gradients[i];
    if (settings.skips_zeros && gradient == 0) continue;
    const float weight = args.weights[i];
    gradient =
        limited(gradient + static_cast<float>(settings.l2_reg) * weight, settings.gradient_limit);
    const float first = averaged(args.first_moments[i], gradient, settings.beta1);
    const float second = averaged(args.second_moments[i], gradient * gradient, settings.beta2);
    const float steps = args.steps[i] + 1;
    const float rate = static_cast<float>(*args.rate) * sqrtf(-expm1f(steps * args.log_beta2)) /
                       -expm1f(steps * args.log_beta1);
    float own_rate = rate / (sqrtf(second) + static_cast<float>(settings.epsilon));
    if (settings.adabound) {
      own_rate = clipped(own_rate, lowest_adabound_rate(settings.beta2, *args.updates),
                         highest_adabound_rate(settings.beta2, *args.updates));
    }
    const float decay = static_cast<float>(settings.relative_decay) * weight +
                        copysignf(static_cast<float>(settings.absolute_decay), weight);
    args.weights[i] = limited(weight - rate * decay - own_rate * first, settings.weight_limit);
    args.first_moments[i] = first;
    args.second_moments[i] = second;
    args.steps[i] = steps;
  }
}

const Registered updates(sparse_adam);

}  // namespace
}  // namespace treadle::gpu::optimizers
