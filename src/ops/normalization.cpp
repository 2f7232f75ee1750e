#include "ops/normalization.h"

#include "ops/door.h"

namespace treadle {
namespace {

// Inputs: the input, the gain, the bias.
struct Normalize final : CheckedOp {
  NormKind kind;
  float epsilon;

  explicit Normalize(const NormOptions& options) : kind(options.kind), epsilon(options.epsilon) {}
  std::string_view name() const override { return "norm"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the input");
    if (inputs[1].defined()) require_vector(inputs[1], "the gain", inputs[0].size(1));
    if (inputs[2].defined()) require_vector(inputs[2], "the bias", inputs[0].size(1));
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.norm({.kind = kind,
                  .input = input_rows(inputs[0]),
                  .gain = inputs[1].data<float>(),
                  .bias = inputs[2].data<float>(),
                  .epsilon = epsilon,
                  .output = output_rows(outputs[0])});
  }
};

struct Softmax final : CheckedOp {
  bool logarithm;

  explicit Softmax(bool take_logarithm) : logarithm(take_logarithm) {}
  std::string_view name() const override { return logarithm ? "log_softmax" : "softmax"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the input");
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.softmax(input_rows(inputs[0]), logarithm, output_rows(outputs[0]));
  }
};

}  // namespace

Tensor norm(const Tensor& input, const NormOptions& options) {
  return dispatch(Normalize(options), {input, options.gain, options.bias});
}

Tensor softmax(const Tensor& input) {
  return dispatch(Softmax(false), {input});
}

Tensor log_softmax(const Tensor& input) {
  return dispatch(Softmax(true), {input});
}

}  // namespace treadle
