#include "optim/clipping.h"

#include <algorithm>

#include "core/function_ref.h"
#include "optim/ranges.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::optim {
namespace {

Tensor shrinking_factor(const Tensor& norm, double max_norm) {
  return minimum(max_norm / (norm + 1e-6), 1.0);
}

void replace_gradients(const Tensors& parameters, FunctionRef<void(Tensors&)> change) {
  const NoGrad untracked;
  Tensors gradients;
  for (const Tensor& leaf : parameters) {
    const Tensor gradient = grad_of(leaf);
    gradients.push_back(gradient.defined() ? astype(gradient, working_dtype(leaf)) : gradient);
  }
  change(gradients);
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (!gradients[index].defined()) continue;
    set_grad(parameters[index], astype(gradients[index], parameters[index].dtype()));
  }
}

}  // namespace

void clip_values(Tensors& gradients, double max_value) {
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = minimum(maximum(gradient, -max_value), max_value);
  }
}

void clip_each_norm(Tensors& gradients, double max_norm) {
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    gradient = gradient * shrinking_factor(sqrt(sum(square(gradient))), max_norm);
  }
}

Tensor clip_joint_norm(Tensors& gradients, double max_norm) {
  const auto first = std::ranges::find_if(gradients, &Tensor::defined);
  const Device device = first == gradients.end() ? Device() : first->device();
  Tensor squares = zeros({}, DType::float32, device);
  for (const Tensor& gradient : gradients) {
    if (gradient.defined()) squares = squares + to_device(sum(square(gradient)), device);
  }
  Tensor norm = sqrt(squares);
  const Tensor factor = shrinking_factor(norm, max_norm);
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    gradient = gradient * to_device(astype(factor, gradient.dtype()), gradient.device());
  }
  return norm;
}

Tensor clip_grad_norm(const Tensors& parameters, double max_norm) {
  OptionChecks{"clip_grad_norm"}.positive("max_norm", max_norm);
  Tensor norm;
  replace_gradients(parameters, [&](Tensors& all) { norm = clip_joint_norm(all, max_norm); });
  return norm;
}

void clip_grad_norm_each(const Tensors& parameters, double max_norm) {
  OptionChecks{"clip_grad_norm_each"}.positive("max_norm", max_norm);
  replace_gradients(parameters, [&](Tensors& all) { clip_each_norm(all, max_norm); });
}

void clip_grad_value(const Tensors& parameters, double max_value) {
  OptionChecks{"clip_grad_value"}.positive("max_value", max_value);
  replace_gradients(parameters, [&](Tensors& all) { clip_values(all, max_value); });
}

}  // namespace treadle::optim
