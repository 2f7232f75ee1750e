// The loss of a joiner that only adds. Its normalizers are a product of exponentials, in float64,
// since the two sides' largest logits may be of different tokens and far above all others.

#include "ops/devices.h"
#include "ops/layer_checks.h"
#include "transducer/sweep.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/indexing.h"
#include "treadle/products.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

constexpr std::string_view op = "simple_loss";

struct ColumnParameters : Recipe {
  Shape cells;

  bool operator==(const ColumnParameters&) const = default;
};

// int64 [batch, labels + 1, arcs]: the column that each arc reads, or the blank's if there is none.
struct ArcColumns final : LatticeOp<ArcColumns, ColumnParameters> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "transducer_columns"; }

  OutputTypes check(Inputs /*inputs*/) const override {
    return TensorType{{cells[0], cells[2], arc_count()}, DType::int64};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const Batch batch(*this, cells, Lists::ending(inputs));
    int64_t* next = outputs[0].data<int64_t>();
    for (int64_t row = 0; row < cells[0] * cells[2]; ++row) {
      const Cell cell = batch.on_host().cell_at(row / cells[2], 0, row % cells[2]);
      for (const Arc& arc : arcs)
        *next++ = cell.column_of(arc) == none ? alphabet.last_blank : cell.column_of(arc);
    }
  }
};

// One side's logits [batch, rows, tokens], with zeros for the padding and a maximum of 0 in each
// row. A row with a NaN is zeros too, so that a gradient of zero stays zero on its way back.
struct Side {
  Side(const Tensor& given, const Tensor& lengths) {
    const Device device = given.device();
    used = less(expand_dims(arange(0, given.size(1), 1, DType::int64, device), 1),
                expand_dims(indices_on(device, lengths), {1, 2}));
    const Tensor wide = where(used, astype(given, DType::float64), 0);
    const Tensor largest = max(stop_gradient(wide), {.axes = -1, .keepdims = true});
    fault = expand_dims(largest - largest, -1);
    logits = where(isfinite(largest), wide - largest, 0);
    powers = exp(logits);
  }

  Tensor used;
  Tensor fault;  // [batch, rows, 1, 1]: NaN for those rows, and zero for the others
  Tensor logits;
  Tensor powers;
};

Tensor finite_log(const Tensor& x) {
  return log(x + 1e-290);
}

// [batch, frames, rows, 1]
Tensor normalizers_of(const Side& encoder, const Tensor& powers) {
  return expand_dims(finite_log(matmul(encoder.powers, matrix_transpose(powers))), -1);
}

Tensor simple_scores(const Side& encoder, const Side& predictor, const Tensor& columns,
                     const SimpleLossOptions& options) {
  const int64_t batch = columns.size(0);
  const Tensor in_a_row = reshape(columns, {batch, 1, columns.size(1) * columns.size(2)});
  const Tensor of_encoder =
      reshape(take_along_axis(encoder.logits, in_a_row),
              {batch, encoder.logits.size(1), columns.size(1), columns.size(2)});
  const Tensor of_predictor = take_along_axis(predictor.logits, columns);
  Tensor scores =
      of_encoder + expand_dims(of_predictor, 1) - normalizers_of(encoder, predictor.powers);
  if (options.lm_only_scale == 0 && options.am_only_scale == 0) return scores;
  const Tensor totals = sum(predictor.powers, {.axes = -1, .keepdims = true});
  // A score may be -infinity, so none is multiplied by zero.
  const double joint_scale = 1 - options.lm_only_scale - options.am_only_scale;
  scores = joint_scale > 0 ? scores * joint_scale : zeros_like(scores);
  if (options.lm_only_scale > 0) {
    scores = scores + expand_dims(of_predictor - log(totals), 1) * options.lm_only_scale;
  }
  if (options.am_only_scale == 0) return scores;
  // The predictor's mean distribution, but for a factor that cancels.
  const Tensor prior =
      sum(where(predictor.used, predictor.powers / totals, 0), {.axes = 1, .keepdims = true});
  const Tensor of_prior = expand_dims(finite_log(take_along_axis(prior, columns)), 1);
  return scores + (of_encoder + of_prior - normalizers_of(encoder, prior)) * options.am_only_scale;
}

}  // namespace

SimpleLoss simple_loss(const Tensor& encoder_logits, const Tensor& predictor_logits,
                       const Transcripts& transcripts, const SimpleLossOptions& options) {
  const Precision precision(op, {&encoder_logits, &predictor_logits});
  require_same_device(encoder_logits, predictor_logits, op);
  if (encoder_logits.rank() != 3 || predictor_logits.rank() != 3 ||
      encoder_logits.size(0) != predictor_logits.size(0) ||
      encoder_logits.size(2) != predictor_logits.size(2)) {
    fail<ArgumentError>(
        "{}: the logits must be [batch, frames, tokens] and [batch, labels + 1, tokens], "
        "not {} and {}",
        op, encoder_logits.shape(), predictor_logits.shape());
  }
  require_between(op, "lm_only_scale", options.lm_only_scale, 0, 1);
  require_between(op, "am_only_scale", options.am_only_scale, 0, 1);
  require_between(op, "the sum of the scales", options.lm_only_scale + options.am_only_scale, 0, 1);
  const Recipe recipe =
      Recipe::of(op, encoder_logits.size(2),
                 {.symbols = {.blank = options.blank}, .delay_penalty = options.delay_penalty});
  const Shape cells{encoder_logits.size(0), encoder_logits.size(1), predictor_logits.size(1)};
  const Lists lists = Lists::of(op, cells, transcripts);
  const Tensor columns = dispatch(ArcColumns({recipe, cells}), lists.after({}));
  const Side encoder(encoder_logits, lists.logit_lengths);
  const Side predictor(predictor_logits, lists.target_lengths + 1);
  const Tensor scores = simple_scores(encoder, predictor, columns, options) +
                        (encoder.fault + permute_dims(predictor.fault, {0, 2, 1, 3}));
  const auto [losses, weights] = sweep(recipe, contiguous(scores), lists, true);
  return {reduced(losses, precision.computed(), options.reduction),
          astype(sum(weights, {.axes = -1}), precision.computed())};
}

}  // namespace treadle::transducer
