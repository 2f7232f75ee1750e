#include <numeric>
#include <vector>

#include "backends/normalization_kernels.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "ops/layers/labels.h"
#include "ops/losses.h"
#include "ops/normalization.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/sorting.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

struct CrossEntropyParameters {
  LabelRange range;
  Reduction reduction = Reduction::mean;

  bool operator==(const CrossEntropyParameters&) const = default;
};

// Inputs: the logits, the labels, the loss's gradient.
struct CrossEntropyGradient final : ValueOp<CrossEntropyGradient, CrossEntropyParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "cross_entropy_gradient"; }
  OutputTypes check(Inputs inputs) const override { return TensorType{inputs[0].shape()}; }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const auto used = static_cast<float>(range.count_used(inputs[1]));
    const float* gradients = inputs[2].data<float>();
    std::vector<float> repeated;
    if (reduction != Reduction::none) {
      repeated.assign(inputs[1].element_count(),
                      reduction == Reduction::mean ? *gradients / used : *gradients);
      gradients = repeated.data();
    }
    NormalizationKernels::on_cpu().cross_entropy_gradient(last_axis_input(inputs[0]),
                                                          inputs[1].data<int64_t>(), *range.ignored,
                                                          gradients, last_axis_output(outputs[0]));
  }
};

// Inputs: logits [..., classes], and labels [...]. It never stores the log-probabilities.
struct CrossEntropy final : ValueOp<CrossEntropy, CrossEntropyParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "cross_entropy"; }

  OutputTypes check(Inputs inputs) const override {
    return TensorType{reduction == Reduction::none ? inputs[1].shape() : Shape()};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const auto used = static_cast<double>(range.count_used(inputs[1]));
    const Tensor each =
        reduction == Reduction::none ? outputs[0] : Tensor::empty(inputs[1].shape());
    float* losses = each.data<float>();
    NormalizationKernels::on_cpu().cross_entropy(last_axis_input(inputs[0]),
                                                 inputs[1].data<int64_t>(), *range.ignored, losses);
    if (reduction == Reduction::none) return;
    const double total = std::accumulate(losses, losses + each.element_count(), 0.0);
    *outputs[0].data<float>() =
        static_cast<float>(reduction == Reduction::mean ? total / used : total);
  }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& logits = backward.inputs[0];
    const Tensor& labels = backward.inputs[1];
    if (!GradMode::enabled()) {
      return {dispatch(CrossEntropyGradient(parameters()),
                       {logits, labels, contiguous(backward.gradient())})};
    }
    const Tensor used = not_equal(labels, *range.ignored);
    Tensor gradient = backward.gradient();
    if (reduction == Reduction::mean) gradient = gradient / maximum(count_nonzero(used), 1);
    return {(softmax(logits) - one_hot(range.positions(labels, {}), range.count)) *
            expand_dims(where(used, gradient, 0), -1)};
  }
};

Tensor classes_last(const Tensor& x) {
  return x.rank() <= 2 ? x : moveaxis(x, 1, -1);
}

// Scores with the classes last, widened, and what they are held against.
struct Classified {
  Classified(std::string_view op, const Tensor& input, std::optional<int64_t> ignored) {
    const Precision precision(op, {&input});
    if (input.rank() == 0) {
      fail<ArgumentError>("{}: the input must be [classes] or [batch, classes, ...], not []", op);
    }
    scores = classes_last(precision.widen(input));
    samples = Shape(std::span(scores.shape().begin(), scores.rank() - 1));
    range = {op, scores.size(-1), ignored};
    if (range.count == 0) fail<ArgumentError>("{}: the input {} has no classes", op, input.shape());
  }

  Tensor labels(const Tensor& target) const {
    Tensor converted = range.converted(target);
    require_shape(range.op, "the labels", converted, samples);
    return converted;
  }

  // These two take such labels, and give results on the scores' device.
  Tensor positions(const Tensor& labels) const { return range.positions(labels, scores.device()); }
  Tensor used(const Tensor& labels) const {
    return indices_on(scores.device(), not_equal(labels, *range.ignored));
  }

  // In the scores' dtype.
  Tensor alike(const Tensor& x) const { return x.defined() ? astype(x, scores.dtype()) : x; }

  Tensor scores;
  Shape samples;
  LabelRange range;
};

Classified checked_scores(std::string_view op, const Tensor& input, const Tensor& target,
                          const ClassLossOptions& options) {
  Classified classified(op, input, options.ignore_index);
  require_defined(target, op);
  require_between(op, "label_smoothing", options.label_smoothing, 0, 1);
  require_shape(op, "the weight", options.weight, {classified.range.count});
  require_broadcast(op, "sample_weight", options.sample_weight, classified.samples);
  if (is_floating(target.dtype())) {
    require_shape(op, "a target of probabilities", target, input.shape());
  }
  return classified;
}

// `shares` is each sample's part in the mean's divisor, before `sample_weight`.
Tensor weighted_loss(const Classified& classified, const Tensor& losses, const Tensor& shares,
                     const ClassLossOptions& options) {
  const Tensor sample_weight = classified.alike(options.sample_weight);
  Tensor weighted = scale_and_shift(losses, sample_weight);
  if (options.reduction == Reduction::none) return weighted;
  if (options.reduction == Reduction::sum) return sum(weighted);
  return sum(weighted) / sum(scale_and_shift(shares, sample_weight));
}

// `plain` is minus the log-probability of each label, and `smoothing` is added to it, weighed.
Tensor labelled_loss(const Classified& classified, const Tensor& labels, const Tensor& plain,
                     const Tensor& smoothing, const ClassLossOptions& options) {
  const Tensor used = classified.used(labels);
  const Tensor weights = options.weight.defined()
                             ? take(classified.alike(options.weight), classified.positions(labels),
                                    {}, unchecked_indices)
                             : Tensor();
  return weighted_loss(classified, where(used, scale_and_shift(plain, weights, smoothing), 0),
                       scale_and_shift(classified.alike(used), weights), options);
}

Tensor likelihood_loss(const Classified& classified, const Tensor& logs, const Tensor& target,
                       const ClassLossOptions& options) {
  const Tensor weight = classified.alike(options.weight);
  const double kept = 1 - options.label_smoothing;
  const double spread = options.label_smoothing / static_cast<double>(classified.range.count);
  if (is_floating(target.dtype())) {
    Tensor probabilities = classes_last(classified.alike(target));
    if (spread > 0) probabilities = probabilities * kept + spread;
    return weighted_loss(classified, -sum(scale_and_shift(logs * probabilities, weight), {-1}),
                         ones(classified.samples, logs.dtype(), logs.device()), options);
  }
  const Tensor labels = classified.labels(target);
  const Tensor chosen =
      take_along_axis(logs, expand_dims(classified.positions(labels), -1), -1, unchecked_indices);
  const Tensor smoothing =
      spread > 0 ? sum(scale_and_shift(logs, weight), {-1}) * -spread : Tensor();
  return labelled_loss(classified, labels, squeeze(chosen, -1) * -kept, smoothing, options);
}

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  const Classified classified = checked_scores("cross_entropy", input, target, options);
  const Tensor& logits = classified.scores;
  if (!logits.device().is_cpu() || logits.dtype() != DType::float32 ||
      logits.element_count() == 0 || is_floating(target.dtype()) || options.label_smoothing > 0) {
    return likelihood_loss(classified, log_softmax(logits), target, options);
  }
  const Tensor labels = classified.labels(target);
  const bool weighted = options.weight.defined() || options.sample_weight.defined();
  const CrossEntropy op({classified.range, weighted ? Reduction::none : options.reduction});
  const Tensor losses = dispatch(op, {with_rows(logits), labels});
  return weighted ? labelled_loss(classified, labels, losses, {}, options) : losses;
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  const Classified classified = checked_scores("nll_loss", input, target, options);
  return likelihood_loss(classified, classified.scores, target, options);
}

Tensor hinge_loss(const Tensor& input, const Tensor& labels, double p, const LossOptions& options) {
  const Classified classified("hinge_loss", input, {});
  require_between("hinge_loss", "p", p, 1, 100);
  const Tensor& scores = classified.scores;
  const Tensor is_label = one_hot(classified.positions(classified.labels(labels)),
                                  classified.range.count, DType::boolean);
  Tensor losses = relu(where(is_label, -scores, scores) + 1);
  if (p != 1) losses = pow(losses, p);
  return reduced_loss("hinge_loss", input.rank() <= 2 ? losses : moveaxis(losses, -1, 1), options);
}

Tensor accuracy(const Tensor& input, const Tensor& labels, int64_t ignore_index) {
  const NoGrad no_grad;
  const Classified classified("accuracy", input, ignore_index);
  const Tensor wanted = classified.labels(labels);
  const Tensor used = classified.used(wanted);
  const Tensor right = equal(argmax(classified.scores, {-1}), classified.positions(wanted));
  return count_nonzero(logical_and(right, used)) / count_nonzero(used);
}

}  // namespace treadle::nn
