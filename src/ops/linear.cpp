#include "ops/linear.h"

#include <array>
#include <vector>

#include "backends/packed_kernels.h"
#include "ops/activate.h"
#include "ops/door.h"
#include "ops/rows.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

// A PackedWeight but for its data, which ops take as their last input.
struct Packing {
  explicit Packing(const PackedWeight& weight)
      : type(weight.type), outputs(weight.outputs), inputs(weight.inputs), gated(weight.gated) {}

  PackedView with(const Tensor& data) const { return {data.data(), type, outputs, inputs, gated}; }
  int64_t stacked_outputs() const { return outputs * (gated ? 2 : 1); }
  profile::Work work(const Tensor& input, const Tensor& data) const {
    return {.weight = {stacked_outputs(), inputs},
            .operations = 2 * input.size(0) * inputs * stacked_outputs(),
            .bytes = data.element_count()};
  }
  bool operator==(const Packing&) const = default;

  WeightType type;
  int64_t outputs;
  int64_t inputs;
  bool gated;
};

struct ProductParameters {
  Packing packing;
  bool transposed = false;

  bool operator==(const ProductParameters&) const = default;
};

// A bare product, in which a gated weight's halves stay apart. Each direction is the other's
// gradient.
struct PackedProduct final : ValueOp<PackedProduct, ProductParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return transposed ? "linear_backward" : "linear"; }

  OutputTypes check(Inputs inputs) const override {
    require(inputs[1].defined(), "the weight is undefined");
    const int64_t stacked = packing.stacked_outputs();
    require_rows(inputs[0], "the input", -1, transposed ? stacked : packing.inputs);
    return TensorType{{inputs[0].size(0), transposed ? packing.inputs : stacked}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    if (inputs[0].size(0) == 0) return;
    const auto multiply =
        transposed ? &PackedKernels::multiply_transposed : &PackedKernels::multiply;
    (kernels_of<PackedKernels>(backend).*multiply)(input_rows(inputs[0]), packing.with(inputs[1]),
                                                   output_rows(outputs[0]));
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {Positions::bit(1)}}; }
  Tensors gradients(const Backward& backward) const override {
    return {dispatch(PackedProduct({packing, !transposed}),
                     {contiguous(backward.gradient()), backward.inputs[1]})};
  }

  profile::Work work(Inputs inputs) const override { return packing.work(inputs[0], inputs[1]); }
};

struct LinearParameters {
  Packing packing;
  Activation activation = Activation::none;

  bool operator==(const LinearParameters&) const = default;
};

// Inputs: the input, the bias, the residual. On the tape, it has no activation and no gate.
struct Linear final : ValueOp<Linear, LinearParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "linear"; }

  OutputTypes check(Inputs inputs) const override {
    require(inputs[3].defined(), "the weight is undefined");
    require_rows(inputs[0], "the input", -1, packing.inputs);
    const int64_t rows = inputs[0].size(0);
    if (inputs[1].defined()) require_vector(inputs[1], "the bias", packing.stacked_outputs());
    if (inputs[2].defined()) require_rows(inputs[2], "the residual", rows, packing.outputs);
    return TensorType{{rows, packing.outputs}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.linear({.input = input_rows(inputs[0]),
                    .weight = packing.with(inputs[3]),
                    .bias = inputs[1].data<float>(),
                    .activation = activation,
                    .residual = input_rows(inputs[2]),
                    .output = output_rows(outputs[0])});
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {Positions::bit(3)}}; }
  Tensors gradients(const Backward& backward) const override {
    Tensors results(3);
    if (backward.wants(0)) {
      results[0] = dispatch(PackedProduct({packing, /*transposed=*/true}),
                            {contiguous(backward.gradient()), backward.inputs[3]});
    }
    if (backward.wants(1)) results[1] = backward.gradient();
    if (backward.wants(2)) results[2] = backward.gradient();
    return results;
  }

  profile::Work work(Inputs inputs) const override { return packing.work(inputs[0], inputs[3]); }
};

struct EmbeddingParameters {
  Packing packing;
  float scale = 1;

  bool operator==(const EmbeddingParameters&) const = default;
};

struct Embedding final : ValueOp<Embedding, EmbeddingParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "embedding"; }

  OutputTypes check(Inputs inputs) const override {
    require(inputs[1].defined() && !packing.gated, "the table is undefined or gated");
    require_list(inputs[0], "the list of ids");
    return TensorType{{inputs[0].size(0), packing.inputs}};
  }
  Device device_for(Inputs inputs) const override { return inputs[1].device(); }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    require_indices(inputs[0], "the list of ids", 0, packing.outputs);
    backend.embedding(packing.with(inputs[1]), inputs[0].data<int32_t>(), scale,
                      output_rows(outputs[0]));
  }
};

Tensor plus(const Tensor& x, const Tensor& optional) {
  return optional.defined() ? x + optional : x;
}

Tensor decomposed_linear(const Tensor& input, const PackedWeight& weight,
                         const LinearOptions& options) {
  const Packing packing(weight);
  if (!weight.gated) {
    const Tensor sums =
        dispatch(Linear({packing}), {input, options.bias, options.update, weight.data});
    return plus(activate(sums, options.activation), options.residual);
  }
  const Tensor products = dispatch(PackedProduct({packing}), {input, weight.data});
  const Tensors halves = split(plus(plus(products, options.bias), options.update), 2, 1);
  return plus(activate(halves[0], options.activation) * halves[1], options.residual);
}

}  // namespace

Tensor linear(const Tensor& input, const PackedWeight& weight, const LinearOptions& options) {
  const std::array<TensorReference, 4> inputs{input, options.bias, options.residual, weight.data};
  const bool affine = !weight.gated && options.activation == Activation::none;
  if (options.update.defined() || (!affine && tracks(inputs))) {
    return decomposed_linear(input, weight, options);
  }
  return dispatch(Linear({Packing(weight), options.activation}), inputs);
}

Tensor embedding(const PackedWeight& table, const Tensor& ids, float scale) {
  return dispatch(Embedding({Packing(table), scale}), {ids, table.data});
}

// With time as the outer axis, a window is a run of memory. So the convolution is a product whose
// input rows overlap, and nothing is unfolded.
Tensor conv1d(const Tensor& input, const PackedWeight& weight, Window window,
              const LinearOptions& options) {
  const int64_t channels = input.rank() == 2 ? input.size(1) : 0;
  const int64_t length = input.shape()[0] + 2 * window.padding;
  if (channels == 0 || weight.inputs % channels != 0 || window.stride < 1 || window.padding < 0 ||
      length < weight.inputs / channels) {
    fail<ArgumentError>("conv1d: input {} doesn't fit {} weights a filter, stride {}, padding {}",
                        to_string(input.shape()), weight.inputs, window.stride, window.padding);
  }
  std::vector<int32_t> sources(length, -1);
  for (int32_t time = 0; time < input.size(0); ++time) sources[window.padding + time] = time;
  const int64_t windows = (length - weight.inputs / channels) / window.stride + 1;
  const Tensor padded = take_rows(input, Tensor::of(sources, {length}));
  return linear(padded.as_strided({windows, weight.inputs}, {window.stride * channels, 1}), weight,
                options);
}

}  // namespace treadle
