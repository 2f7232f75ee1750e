#include "transducer/joiner_passes.h"

#include <algorithm>

#include "backends/matmul_kernels.h"
#include "backends/transducer_kernels.h"
#include "ops/products.h"
#include "transducer/patches.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

// Of a patch's hidden values and logits together.
constexpr int64_t cpu_patch_elements = int64_t{1} << 22;
constexpr int64_t gpu_patch_elements = int64_t{1} << 26;
// However wide the rows, the weight is read for at least this many.
constexpr int64_t min_patch_cells = 256;

// Each frame and each label has an occupancy of about 1 or more. So leaving out cells below these
// changes their gradients by far less than rounding does.
double negligible_occupancy(DType dtype) {
  return dtype == DType::float64 ? 0x1p-70 : 0x1p-40;
}

void add_to(Tensor view, const Tensor& value) {
  view += value;
}

class PatchMaker {
 public:
  PatchMaker(const JoinerRecipe& recipe, const Backend& backend, Inputs inputs)
      : operands(JoinerOperands::starting(inputs)),
        batch(recipe, operands.cells(), Lists::ending(inputs), backend.device()),
        kernels(kernels_of<TransducerKernels>(backend)),
        backend_(backend),
        relu_(recipe.relu) {
    if (recipe.dropout == 0) return;
    dropout_ = {*operands.seed.data<uint64_t>(), static_cast<uint32_t>(recipe.dropout * 0x1p31),
                recipe.dropout < 1 ? 1 / (1 - recipe.dropout) : 1};
  }

  std::vector<Patch> patches(const bool* wanted) const {
    const int64_t elements = backend_.device().is_cpu() ? cpu_patch_elements : gpu_patch_elements;
    const int64_t row = operands.weight.size(0) + operands.weight.size(1);
    return patches_of(batch.on_host(), wanted, std::max(elements / row, min_patch_cells));
  }

  // The rows of [batch, frames, ...] and of [batch, labels + 1, ...] that a patch takes.
  static Tensor frames_of(const Tensor& x, const Patch& patch) {
    return slice(select(x, 0, patch.utterance), 0, patch.first_frame,
                 patch.first_frame + patch.frames);
  }
  static Tensor labels_of(const Tensor& x, const Patch& patch) {
    return slice(select(x, 0, patch.utterance), 0, patch.first_label,
                 patch.first_label + patch.labels);
  }

  struct Made {
    JoinArgs args;
    Tensor hidden;
    Tensor logits;
  };

  Made make(const Patch& patch) const {
    const Tensor& weight = operands.weight;
    const Tensor hidden = Tensor::empty({patch.frames * patch.labels, weight.size(1)},
                                        weight.dtype(), weight.device());
    const JoinArgs args{.patch = patch,
                        .width = weight.size(1),
                        .dtype = weight.dtype(),
                        .encoder = frames_of(operands.encoder, patch).data(),
                        .predictor = labels_of(operands.predictor, patch).data(),
                        .relu = relu_,
                        .dropout = dropout_,
                        .hidden = hidden.data()};
    kernels.join(args);
    return {args, hidden, product(hidden, matrix_transpose(weight), operands.bias)};
  }

  // 16-bit operands give float32.
  Tensor product(const Tensor& left, const Tensor& right, const Tensor& bias = {}) const {
    const DType dtype = summing_type(left.dtype());
    const MatmulKernels& products = kernels_of<MatmulKernels>(backend_);
    Tensor output = Tensor::empty({left.size(0), right.size(1)}, dtype, left.device());
    if (dtype == left.dtype() || !products.matmul_16_bit(left, right, bias, output)) {
      products.matmul(astype(left, dtype), astype(right, dtype), bias, output);
    }
    return output;
  }

  const JoinerOperands operands;
  const Batch batch;
  const TransducerKernels& kernels;

 private:
  const Backend& backend_;
  bool relu_;
  CellDropout dropout_;
};

struct ScoreJoiner final : LatticeOp<ScoreJoiner, JoinerRecipe> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "joiner_scores"; }

  OutputTypes check(Inputs inputs) const override {
    const Shape cells = JoinerOperands::starting(inputs).cells();
    return {per_cell(cells, arc_count()), per_cell(cells, alphabet.softmaxes())};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const PatchMaker maker(*this, backend, inputs);
    for (const Patch& patch : maker.patches(nullptr)) {
      const Tensor logits = maker.make(patch).logits;
      maker.kernels.score({.lattices = maker.batch.on_device(),
                           .logits = {logits.data(), logits.dtype(), patch},
                           .normalizers = outputs[1].data<double>(),
                           .scores = outputs[0].data<double>()});
    }
  }
};

struct JoinerGradients final : LatticeOp<JoinerGradients, JoinerRecipe> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "joiner_gradients"; }

  OutputTypes check(Inputs inputs) const override {
    const DType dtype = summing_type(inputs[0].dtype());
    return {TensorType{inputs[0].shape(), dtype}, TensorType{inputs[1].shape(), dtype},
            TensorType{inputs[2].shape(), dtype}, TensorType{{alphabet.columns}, dtype}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const PatchMaker maker(*this, backend, inputs);
    const Inputs given = inputs.subspan(JoinerOperands::count);
    for (Tensor output : outputs) assign(output, 0);
    const Tensor wanted = to_device(wanted_cells(given[0], given[2], outputs[0].dtype()), {});
    for (const Patch& patch : maker.patches(wanted.data<bool>())) {
      const auto [args, hidden, logits] = maker.make(patch);
      maker.kernels.gradient({.lattices = maker.batch.on_device(),
                              .logits = {logits.data(), logits.dtype(), patch},
                              .normalizers = given[1].data<double>(),
                              .weights = given[0].data<double>(),
                              .loss_gradients = given[2].data<double>(),
                              .clamp = clamp,
                              .output = logits.data()});
      const Tensor of_logits = astype(logits, hidden.dtype());
      add_to(outputs[3], sum(logits, {.axes = 0}));
      add_to(outputs[2], maker.product(matrix_transpose(of_logits), hidden));
      const Tensor of_sums = reshape(maker.product(of_logits, maker.operands.weight),
                                     {patch.frames, patch.labels, args.width});
      maker.kernels.join_backward(args, of_sums.data());
      add_to(PatchMaker::frames_of(outputs[0], patch), sum(of_sums, {.axes = 1}));
      add_to(PatchMaker::labels_of(outputs[1], patch), sum(of_sums, {.axes = 0}));
    }
  }

  // A NaN is wanted, unless its loss has no gradient.
  static Tensor wanted_cells(const Tensor& weights, const Tensor& loss_gradients, DType dtype) {
    const Tensor faint = less(sum(weights, {.axes = -1}), negligible_occupancy(dtype));
    return contiguous(
        logical_not(logical_or(faint, equal(expand_dims(loss_gradients, {1, 2}), 0))));
  }
};

}  // namespace

Scores joiner_scores(const JoinerRecipe& recipe, Inputs inputs) {
  const Tensors results = dispatch_many(ScoreJoiner(recipe), inputs);
  return {results[0], results[1]};
}

Tensors joiner_gradients(const JoinerRecipe& recipe, Inputs inputs) {
  return dispatch_many(JoinerGradients(recipe), inputs);
}

}  // namespace treadle::transducer
