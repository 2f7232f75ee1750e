#include "ops/sparse_adam.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/optimizer_kernels.h"
#include "ops/door.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

struct SparseAdam final : ValueOp<SparseAdam, SparseAdamSettings> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "sparse_adam"; }

  OutputTypes check(Inputs /*inputs*/) const override { return {}; }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<OptimizerKernels>(backend).sparse_adam(
        {parameters(), inputs[0].element_count(), inputs[0].data<float>(), inputs[1].data<double>(),
         inputs[2].data<double>(), inputs[3].data<bool>(), outputs[0].data<float>(),
         outputs[1].data<float>(), outputs[2].data<float>(), outputs[3].data<float>()});
  }
};

Tensor limited(const Tensor& x, double limit) {
  return limit == 0 ? x : clip(x, -limit, limit);
}

// The next weight, moments and steps.
Tensors decomposed(const SparseAdamOperands& given, const SparseAdamSettings& settings) {
  const Tensor& weight = given.weight;
  const Tensor gradient =
      limited(given.gradient + settings.l2_reg * weight, settings.gradient_limit);
  const Tensor first = settings.beta1 * given.first_moment + (1 - settings.beta1) * gradient;
  const Tensor second =
      settings.beta2 * given.second_moment + (1 - settings.beta2) * square(gradient);
  const Tensor steps = given.steps + 1;
  const Tensor rate = astype(given.rate, weight.dtype()) *
                      sqrt(-expm1(steps * std::log(settings.beta2))) /
                      -expm1(steps * std::log(settings.beta1));
  Tensor own_rate = rate / (sqrt(second) + settings.epsilon);
  if (settings.adabound) {
    const Tensor age = astype((1 - settings.beta2) * given.updates, weight.dtype());
    own_rate = clip(own_rate, 0.1 - 0.1 / (age + 1), 0.1 + 0.1 / age);
  }
  const Tensor decay = settings.relative_decay * weight + copysign(settings.absolute_decay, weight);
  return {limited(weight - rate * decay - own_rate * first, settings.weight_limit), first, second,
          steps};
}

}  // namespace

void sparse_adam(const SparseAdamOperands& operands, const SparseAdamSettings& settings) {
  const auto& [gradient, rate, updates, due, weight, first, second, steps] = operands;
  std::array targets{weight, first, second, steps};
  if (weight.dtype() == DType::float32 && std::ranges::all_of(targets, &Tensor::is_contiguous)) {
    return dispatch_many_into(SparseAdam(settings), {contiguous(gradient), rate, updates, due},
                              targets);
  }
  Tensor changes = due.defined() ? due : full({}, true, DType::boolean, weight.device());
  if (settings.skips_zeros) changes = logical_and(changes, not_equal(gradient, 0));
  const Tensors next = decomposed(operands, settings);
  for (size_t index = 0; index < targets.size(); ++index) {
    assign(targets[index], where(changes, next[index], targets[index]));
  }
}

}  // namespace treadle
