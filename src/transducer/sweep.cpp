#include "transducer/sweep.h"

#include "backends/transducer_kernels.h"
#include "ops/losses.h"
#include "ops/products.h"
#include "transducer/decomposed.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"

namespace treadle::transducer {
namespace {

struct SweepParameters : Recipe {
  bool weighs = false;

  bool operator==(const SweepParameters&) const = default;
};

struct SweepPaths final : LatticeOp<SweepPaths, SweepParameters> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "transducer_sweep"; }

  OutputTypes check(Inputs inputs) const override {
    return {TensorType{{Lists::ending(inputs).utterances()}, DType::float64},
            per_cell(cells_of(inputs[0]), weighs ? arc_count() : 0)};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const Batch batch(*this, cells_of(inputs[0]), Lists::ending(inputs), backend.device());
    const int64_t cells = batch.on_host().cell_count;
    const Tensor sums = Tensor::empty({weighs ? 2 : 1, cells}, DType::float64, backend.device());
    kernels_of<TransducerKernels>(backend).sweep(
        {.lattices = batch.on_device(),
         .scores = inputs[0].data<double>(),
         .alphas = weighs ? sums.data<double>() + cells : nullptr,
         .betas = sums.data<double>(),
         .losses = outputs[0].data<double>(),
         .weights = weighs ? outputs[1].data<double>() : nullptr,
         .label_factor = 1 + fastemit_lambda});
  }

  Kept keeps(Positions /*wanted*/) const override {
    return {.inputs = {Positions::every}, .outputs = {Positions::bit(1)}};
  }

  // Only `simple_loss` sweeps under the tape, and its cells are padded.
  Tensors gradients(const Backward& backward) const override {
    const Tensor shares = GradMode::enabled() ? decomposed_weights(*this, backward.inputs[0],
                                                                   Lists::ending(backward.inputs))
                                              : backward.outputs[1];
    return {weighted(shares, -expand_dims(backward.gradient(), {1, 2, 3}))};
  }
};

}  // namespace

Sweep sweep(const Recipe& recipe, const Tensor& scores, const Lists& lists, bool weighs) {
  const Tensors results = dispatch_many(SweepPaths({recipe, weighs}), lists.after({scores}));
  return {results[0], stop_gradient(results[1])};
}

DType loss_dtype(DType inputs) {
  return summing_type(inputs);
}

Tensor reduced(const Tensor& losses, DType dtype, Reduction reduction) {
  return astype(nn::reduced_loss("", losses, {reduction}), loss_dtype(dtype));
}

}  // namespace treadle::transducer
