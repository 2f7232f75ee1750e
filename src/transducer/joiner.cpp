#include "transducer/joiner.h"

#include <limits>

#include "ops/devices.h"
#include "ops/layer_checks.h"
#include "transducer/joiner_passes.h"
#include "transducer/sweep.h"
#include "treadle/autograd.h"
#include "treadle/random.h"

namespace treadle::transducer {
namespace {

constexpr std::string_view op = "joiner_loss";

Tensors checked_operands(const Joiner& joiner, const Tensor& seed) {
  const auto& [encoder, predictor, weight, bias, activation, dropout] = joiner;
  const Precision precision(op, {&encoder, &predictor, &weight}, {&bias});
  if (encoder.rank() != 3 || predictor.rank() != 3 || weight.rank() != 2 ||
      predictor.size(0) != encoder.size(0) || predictor.size(2) != encoder.size(2) ||
      weight.size(1) != encoder.size(2)) {
    fail<ArgumentError>(
        "{}: the encoder's output, the predictor's and the weight must be [batch, frames, hidden], "
        "[batch, labels + 1, hidden] and [columns, hidden], not {}, {} and {}",
        op, encoder.shape(), predictor.shape(), weight.shape());
  }
  require_shape(op, "the bias", bias, {weight.size(0)});
  for (const Tensor* other : {&predictor, &weight, &bias}) {
    if (other->defined()) require_same_device(encoder, *other, op);
  }
  const bool narrow = !encoder.device().is_cpu() && precision.is_float32() &&
                      is_floating(encoder.dtype()) && predictor.dtype() == encoder.dtype() &&
                      weight.dtype() == encoder.dtype();
  const DType dtype = narrow ? encoder.dtype() : precision.computed();
  return {contiguous(astype(encoder, dtype)), contiguous(astype(predictor, dtype)),
          astype(weight, dtype), bias.defined() ? contiguous(precision.widen(bias)) : bias,
          dropout > 0 ? host_list(op, "the seed", seed, {}) : absent};
}

JoinerRecipe recipe_of(const Joiner& joiner, const LossOptions& options) {
  require_between(op, "dropout", joiner.dropout, 0, 1);
  if (!options.fused_log_softmax || options.overwrite_logits) {
    fail<ArgumentError>("{}: {} makes no sense, since the logits are the joiner's own", op,
                        options.overwrite_logits ? "overwrite_logits" : "no fused_log_softmax");
  }
  return {Recipe::of(op, joiner.weight.size(0), options),
          joiner.activation == Joiner::Activation::relu, joiner.dropout};
}

}  // namespace

JoinerLoss::JoinerLoss(const Joiner& joiner, const Tensor& seed, const Transcripts& transcripts,
                       const LossOptions& options)
    : operands_(checked_operands(joiner, seed)),
      recipe_(recipe_of(joiner, options)),
      lists_(Lists::of(op, JoinerOperands::starting(operands_).cells(), transcripts)) {}

JoinerLoss::JoinerLoss(JoinerRecipe recipe, Inputs inputs)
    : operands_(inputs.begin(), std::next(inputs.begin(), JoinerOperands::count)),
      recipe_(std::move(recipe)),
      lists_(Lists::ending(inputs)) {}

DType JoinerLoss::dtype() const {
  return loss_dtype(operands_[0].dtype());
}

Pass JoinerLoss::forward(bool weighs) const {
  const NoGrad no_history;
  const auto [arcs, normalizers] = joiner_scores(recipe_, lists_.after(operands_));
  const auto [losses, weights] = sweep(recipe_, arcs, lists_, weighs);
  return {losses, weights, normalizers};
}

Tensors JoinerLoss::backward(const Pass& pass, const Tensor& loss_gradients) const {
  const NoGrad no_history;
  Tensors inputs = backward_inputs(recipe_, JoinerOperands::starting(operands_).cells(), lists_,
                                   operands_[0].device(), pass, loss_gradients);
  inputs.insert(inputs.begin(), operands_.begin(), operands_.end());
  return joiner_gradients(recipe_, lists_.after(inputs));
}

Tensor JoinerLoss::losses() const {
  const bool tracked = tracks(operands_);
  Pass pass = forward(tracked);
  if (!tracked) return pass.losses;
  const auto rule = [recipe = recipe_](const Backward& backward) {
    if (GradMode::enabled()) {
      fail<GradientError>("{} has no gradient of its gradient; use rnnt_loss on the logits", op);
    }
    const Inputs saved = backward.inputs.subspan(JoinerOperands::count);
    return JoinerLoss(recipe, backward.inputs)
        .backward({{}, saved[0], saved[1]}, backward.gradient());
  };
  Tensors inputs = operands_;
  inputs.insert(inputs.end(), {pass.weights, pass.normalizers});
  attach_gradient(op, lists_.after(inputs), {&pass.losses, 1}, {.inputs = {Positions::every}},
                  rule);
  return pass.losses;
}

Tensor joiner_loss(const Joiner& joiner, const Transcripts& transcripts,
                   const LossOptions& options) {
  const Tensor seed =
      joiner.dropout > 0 ? random::randint({}, 0, std::numeric_limits<int64_t>::max()) : Tensor();
  const JoinerLoss loss(joiner, seed, transcripts, options);
  return reduced(loss.losses(), loss.dtype(), options.reduction);
}

}  // namespace treadle::transducer
