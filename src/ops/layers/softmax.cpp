#include "backends/normalization_kernels.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "ops/normalization.h"
#include "treadle/autograd.h"

namespace treadle {
namespace {

struct SoftmaxParameters {
  bool logarithm = false;

  bool operator==(const SoftmaxParameters&) const = default;
};

// Inputs: the softmax's output, and its gradient.
struct SoftmaxGradient final : ValueOp<SoftmaxGradient, SoftmaxParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "softmax_gradient"; }
  OutputTypes check(Inputs inputs) const override { return TensorType{inputs[0].shape()}; }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    NormalizationKernels::on_cpu().softmax_gradient(last_axis_input(inputs[0]),
                                                    last_axis_input(inputs[1]), logarithm,
                                                    last_axis_output(outputs[0]));
  }
};

// Over the last axis.
struct Softmax final : ValueOp<Softmax, SoftmaxParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return logarithm ? "log_softmax" : "softmax"; }
  OutputTypes check(Inputs inputs) const override { return TensorType{inputs[0].shape()}; }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.softmax(last_axis_input(inputs[0]), logarithm, last_axis_output(outputs[0]));
  }

  Kept keeps(Positions /*wanted*/) const override { return {.outputs = {1}}; }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& result = backward.outputs[0];
    const Tensor& gradient = backward.gradient();
    if (!GradMode::enabled() && result.device().is_cpu()) {
      return {dispatch(SoftmaxGradient(parameters()), {result, with_rows(gradient)})};
    }
    const ReduceOptions over{-1, true};
    return {logarithm ? gradient - exp(result) * sum(gradient, over)
                      : (gradient - sum(gradient * result, over)) * result};
  }
};

Tensor softmax_along(const Tensor& x, int axis, bool logarithm) {
  const Softmax op({logarithm});
  const Precision precision(op.name(), {&x});
  if (x.rank() == 0) return reshape(softmax_along(reshape(x, {1}), axis, logarithm), {});
  axis = checked_axis(axis, x.rank(), op.name());
  if (x.element_count() == 0) return copy(x);
  if (!precision.is_float32()) {
    const ReduceOptions over{axis, true};
    const Tensor shifted = x - max(stop_gradient(x), over);
    const Tensor terms = exp(shifted);
    return logarithm ? shifted - log(sum(terms, over)) : terms / sum(terms, over);
  }
  const auto swapped = [&](const Tensor& y) {
    return axis == x.rank() - 1 ? y : swapaxes(y, axis, -1);
  };
  return precision.narrow(swapped(dispatch(op, {with_rows(swapped(precision.widen(x)))})));
}

}  // namespace

Tensor nn::softmax(const Tensor& x, int axis) {
  return softmax_along(x, axis, false);
}

Tensor nn::log_softmax(const Tensor& x, int axis) {
  return softmax_along(x, axis, true);
}

}  // namespace treadle
