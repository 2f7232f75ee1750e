#include "ops/linear.h"

#include <vector>

#include "backends/backends.h"
#include "ops/door.h"
#include "ops/rows.h"

namespace treadle {
namespace {

struct Pack final : CheckedOp {
  PackedWeight weight;  // all but its data

  std::string_view name() const override { return "pack_weight"; }

  OutputTypes check(Inputs parts) const override {
    require(!parts.empty() && (!weight.gated || parts.size() == 2), "cannot pack {} matrices",
            parts.size());
    for (const Tensor& part : parts) {
      require(part.rank() == 2 && is_floating(part.dtype()) && part.element_count() > 0 &&
                  part.size(1) == weight.inputs &&
                  (!weight.gated || part.size(0) == weight.outputs),
              "cannot pack {} {} into a matrix of {} outputs and {} inputs", name_of(part.dtype()),
              to_string(part.shape()), weight.outputs, weight.inputs);
    }
    return TensorType{{backend_for(parts[0].device()).packed_bytes(weight)}, DType::uint8};
  }

  void run(const Backend& backend, Inputs parts, Outputs outputs) const override {
    PackedWeight target = weight;
    target.data = outputs[0];
    backend.pack(parts, target);
  }
};

// Inputs: the input, the bias, the residual.
struct Linear final : CheckedOp {
  const PackedWeight& weight;
  Activation activation;

  Linear(const PackedWeight& packed, Activation function) : weight(packed), activation(function) {}
  std::string_view name() const override { return "linear"; }

  OutputTypes check(Inputs inputs) const override {
    require(weight.defined(), "the weight is undefined");
    require_rows(inputs[0], "the input", -1, weight.inputs);
    const int64_t rows = inputs[0].size(0);
    const int64_t biases = weight.outputs * (weight.gated ? 2 : 1);
    if (inputs[1].defined()) require_vector(inputs[1], "the bias", biases);
    if (inputs[2].defined()) require_rows(inputs[2], "the residual", rows, weight.outputs);
    return TensorType{{rows, weight.outputs}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.linear({.input = input_rows(inputs[0]),
                    .weight = &weight,
                    .bias = inputs[1].data<float>(),
                    .activation = activation,
                    .residual = input_rows(inputs[2]),
                    .output = output_rows(outputs[0])});
  }

  profile::Work work(Inputs inputs) const override {
    const int64_t outputs = weight.outputs * (weight.gated ? 2 : 1);
    return {.weight = {outputs, weight.inputs},
            .operations = 2 * inputs[0].element_count() * outputs,
            .bytes = weight.data.element_count()};
  }
};

struct Embedding final : CheckedOp {
  const PackedWeight& table;
  float scale;

  Embedding(const PackedWeight& packed, float factor) : table(packed), scale(factor) {}
  std::string_view name() const override { return "embedding"; }

  OutputTypes check(Inputs inputs) const override {
    require(table.defined() && !table.gated, "the table is undefined or gated");
    require_indices(inputs[0], "the list of ids", 0, table.outputs);
    return TensorType{{inputs[0].size(0), table.inputs}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.embedding(table, inputs[0].data<int32_t>(), scale, output_rows(outputs[0]));
  }
};

}  // namespace

PackedWeight pack_weight(std::span<const Tensor> parts, WeightType type, bool gated) {
  Pack op;
  op.weight = {.type = type, .gated = gated};
  for (const Tensor& part : parts) {
    op.weight.outputs = (gated ? 0 : op.weight.outputs) + part.shape()[0];
    op.weight.inputs = part.shape()[1];
  }
  op.weight.data = dispatch(op, parts);
  return op.weight;
}

Tensor linear(const Tensor& input, const PackedWeight& weight, const LinearOptions& options) {
  return dispatch(Linear(weight, options.activation), {input, options.bias, options.residual});
}

Tensor embedding(const PackedWeight& table, const Tensor& ids, float scale) {
  return dispatch(Embedding(table, scale), {ids});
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
