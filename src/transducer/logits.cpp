#include "transducer/logits.h"

#include "backends/transducer_kernels.h"
#include "ops/layer_checks.h"
#include "transducer/decomposed.h"
#include "transducer/sweep.h"
#include "treadle/autograd.h"

namespace treadle::transducer {
namespace {

struct ScoreLogits final : LatticeOp<ScoreLogits> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "transducer_scores"; }

  OutputTypes check(Inputs inputs) const override {
    const Shape cells = cells_of(inputs[0]);
    return {per_cell(cells, arc_count()), per_cell(cells, alphabet.softmaxes())};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const Batch batch(*this, cells_of(inputs[0]), Lists::ending(inputs), backend.device());
    kernels_of<TransducerKernels>(backend).score({.lattices = batch.on_device(),
                                                  .logits = {inputs[0].data(), inputs[0].dtype()},
                                                  .normalizers = outputs[1].data<double>(),
                                                  .scores = outputs[0].data<double>()});
  }
};

// Inputs: the logits, the backward inputs, and the lists.
struct LogitsGradient final : LatticeOp<LogitsGradient> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "transducer_gradient"; }

  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[0].shape(), inputs[0].dtype()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const Batch batch(*this, cells_of(inputs[0]), Lists::ending(inputs), backend.device());
    kernels_of<TransducerKernels>(backend).gradient(
        {.lattices = batch.on_device(),
         .logits = {inputs[0].data(), inputs[0].dtype()},
         .normalizers = inputs[2].data<double>(),
         .weights = inputs[1].data<double>(),
         .loss_gradients = inputs[3].data<double>(),
         .clamp = clamp,
         .output = outputs[0].data()});
  }
};

int64_t checked_columns(std::string_view op, const Tensor& logits, bool pruned) {
  require_floating(logits, op);
  if (logits.rank() == 4 || (logits.rank() == 2 && !pruned)) return logits.size(-1);
  fail<ArgumentError>("{}: the logits must be {}, not {}", op,
                      pruned
                          ? "[batch, frames, width, columns]"
                          : "[batch, frames, labels + 1, columns], or packed as [cells, columns]",
                      logits.shape());
}

}  // namespace

Tensors backward_inputs(const Recipe& recipe, const Shape& cells, const Lists& lists, Device device,
                        const Pass& pass, const Tensor& loss_gradients) {
  const auto checked = [&](std::string_view role, const Tensor& given, const Shape& shape) {
    require_floating(given, recipe.op);
    require_shape(recipe.op, role, given, shape);
    if (given.device() != device) {
      fail<ArgumentError>("{}: {} are on {}, not {}", recipe.op, role, to_string(given.device()),
                          to_string(device));
    }
    return contiguous(astype(given, DType::float64));
  };
  return {checked("the weights", pass.weights, per_cell(cells, recipe.arc_count()).shape),
          checked("the normalizers", pass.normalizers,
                  per_cell(cells, recipe.alphabet.softmaxes()).shape),
          checked("the losses' gradients", loss_gradients, {lists.utterances()})};
}

LogitsLoss::LogitsLoss(std::string_view op, const Tensor& logits, const Transcripts& transcripts,
                       const LossOptions& options, const Tensor& ranges)
    : recipe_(Recipe::of(op, checked_columns(op, logits, ranges.defined()), options)),
      logits_(contiguous(logits)),
      lists_(Lists::of(op, cells_of(logits), transcripts, ranges)) {}

LogitsLoss::LogitsLoss(Recipe recipe, Tensor logits, Lists lists)
    : recipe_(std::move(recipe)), logits_(std::move(logits)), lists_(std::move(lists)) {}

Scores LogitsLoss::scores() const {
  const NoGrad no_history;
  const Tensors results = dispatch_many(ScoreLogits(recipe_), lists_.after({logits_}));
  return {results[0], results[1]};
}

Pass LogitsLoss::forward(bool weighs) const {
  const auto [arcs, normalizers] = scores();
  const auto [losses, weights] = sweep(recipe_, arcs, lists_, weighs);
  return {losses, weights, normalizers};
}

Tensor LogitsLoss::backward(const Pass& pass, const Tensor& loss_gradients,
                            const Tensor& target) const {
  const NoGrad no_history;
  Tensors inputs =
      backward_inputs(recipe_, cells_of(logits_), lists_, logits_.device(), pass, loss_gradients);
  inputs.insert(inputs.begin(), logits_);
  if (!target.defined()) return dispatch(LogitsGradient(recipe_), lists_.after(inputs));
  if (target.shape() != logits_.shape() || target.dtype() != logits_.dtype() ||
      !target.is_contiguous()) {
    fail<ArgumentError>("{}: the gradient of {} needs a contiguous tensor like it, not {}",
                        recipe_.op, describe(logits_), describe(target));
  }
  dispatch_into(LogitsGradient(recipe_), lists_.after(inputs), target);
  return stop_gradient(target);
}

Tensor LogitsLoss::losses(bool overwrites_logits) const {
  const bool tracked = tracks({logits_});
  Pass pass = forward(tracked);
  if (!tracked) return pass.losses;
  const auto rule = [recipe = recipe_, overwrites_logits](const Backward& backward) -> Tensors {
    const Tensor& logits = backward.inputs[0];
    const Lists lists = Lists::ending(backward.inputs);
    if (GradMode::enabled()) {
      return {decomposed_gradient(recipe, logits, lists, backward.gradient())};
    }
    return {LogitsLoss(recipe, logits, lists)
                .backward({{}, backward.inputs[1], backward.inputs[2]}, backward.gradient(),
                          overwrites_logits ? logits : absent)};
  };
  attach_gradient(recipe_.op, lists_.after({logits_, pass.weights, pass.normalizers}),
                  {&pass.losses, 1}, {.inputs = {Positions::every}}, rule);
  return pass.losses;
}

Tensor rnnt_loss(const Tensor& logits, const Transcripts& transcripts, const LossOptions& options) {
  const LogitsLoss loss("rnnt_loss", logits, transcripts, options);
  return reduced(loss.losses(options.overwrite_logits), logits.dtype(), options.reduction);
}

Tensor pruned_loss(const Tensor& logits, const Tensor& ranges, const Transcripts& transcripts,
                   const LossOptions& options) {
  require_defined(ranges, "pruned_loss");
  const LogitsLoss loss("pruned_loss", logits, transcripts, options, ranges);
  return reduced(loss.losses(options.overwrite_logits), logits.dtype(), options.reduction);
}

}  // namespace treadle::transducer
