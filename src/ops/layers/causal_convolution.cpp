#include "ops/door.h"
#include "ops/selection.h"
#include "ops/sequences.h"
#include "ops/state_space.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr std::string_view op_name = "causal_conv1d";

// The inputs of both ops start with x, the taps and the bias.
CausalConvolutionArgs arguments(Inputs inputs, bool silu, StateView states, const Tensor& output) {
  return {input_rows(inputs[0]), input_rows(inputs[1]), inputs[2].data<float>(), silu, states,
          output_rows(output)};
}

struct ContinueConvolution final : CheckedOp {
  bool silu;
  StateView states;

  ContinueConvolution(bool activated, StateView carried) : silu(activated), states(carried) {}
  std::string_view name() const override { return op_name; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the input");
    require_rows(inputs[1], "the taps", -1, inputs[0].size(1));
    require(inputs[1].size(0) > 0, "there are no taps");
    if (inputs[2].defined()) require_vector(inputs[2], "the bias", inputs[0].size(1));
    require_spans(states.spans, inputs[0].size(0), op_name);
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<StateSpaceKernels>(backend).convolve(arguments(inputs, silu, states, outputs[0]));
  }
};

struct ConvolutionParameters {
  std::vector<int64_t> lengths;
  bool silu = false;

  bool operator==(const ConvolutionParameters&) const = default;
};

// Its last input, and its second output, are the states. SequenceArguments has checked them all.
struct Convolve final : ValueOp<Convolve, ConvolutionParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return op_name; }

  OutputTypes check(Inputs inputs) const override {
    return {TensorType{inputs[0].shape()}, TensorType{inputs[3].shape()}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    copy_states(inputs[3], outputs[1]);
    const std::vector<StateSpan> spans = spans_over(outputs[1], lengths);
    kernels_of<StateSpaceKernels>(backend).convolve(arguments(inputs, silu, {spans}, outputs[0]));
  }
};

// Gathers each position's window from the states' rows, followed by x's.
nn::OutputAndState decomposed(const Tensor& x, const CausalFilter& filter, const Tensor& states,
                              std::span<const int64_t> lengths) {
  const int64_t sequences = states.size(0);
  const int64_t kept = states.size(1);
  std::vector<int64_t> windows;
  std::vector<int64_t> latest;
  for (int64_t sequence = 0, first = sequences * kept; sequence < sequences; ++sequence) {
    const auto past = [&](int64_t index) {
      return index < kept ? sequence * kept + index : first + index - kept;
    };
    for (int64_t row = 0; row < lengths[sequence]; ++row) {
      for (int64_t tap = 0; tap <= kept; ++tap) windows.push_back(past(row + tap));
    }
    for (int64_t row = 0; row < kept; ++row) latest.push_back(past(lengths[sequence] + row));
    first += lengths[sequence];
  }
  const Tensor all = concat({reshape(states, {sequences * kept, x.size(1)}), x});
  const auto rows_at = [&](const std::vector<int64_t>& rows, const Shape& shape) {
    return take(all, from_values(rows, shape, x.device()), 0, unchecked_indices);
  };
  Tensor output = sum(rows_at(windows, {x.size(0), kept + 1}) * filter.taps, {.axes = 1});
  if (filter.bias.defined()) output = output + filter.bias;
  return {filter.silu ? nn::silu(output) : output, rows_at(latest, {sequences, kept})};
}

nn::OutputAndState convolve(const Tensor& x, const CausalFilter& filter, const Tensor& states,
                            std::span<const int64_t> lengths) {
  if (x.dtype() != DType::float32 || tracks({x, filter.taps, filter.bias, states})) {
    return decomposed(x, filter, states, lengths);
  }
  const Tensors outputs = dispatch_many(Convolve({{lengths.begin(), lengths.end()}, filter.silu}),
                                        {x, filter.taps, filter.bias, contiguous(states)});
  return {outputs[0], outputs[1]};
}

}  // namespace

Tensor causal_convolution(const Tensor& x, const CausalFilter& filter,
                          const Recurrence& recurrence) {
  if (!recurrence.carried.spans.empty()) {
    return dispatch(ContinueConvolution(filter.silu, recurrence.carried),
                    {x, filter.taps, filter.bias});
  }
  const std::span lengths = recurrence.lengths;
  return nn::causal_conv1d(x, matrix_transpose(filter.taps),
                           {.bias = filter.bias,
                            .silu = filter.silu,
                            .lengths = {lengths.begin(), lengths.end()}})
      .output;
}

nn::OutputAndState nn::causal_conv1d(const Tensor& x, const Tensor& weight,
                                     const CausalConvOptions& options) {
  const SequenceArguments given(op_name, x, options.lengths,
                                {&weight, &options.bias, &options.state});
  const CausalFilter filter{given.weights(weight, "the weight"),
                            given.per_channel(options.bias, "the bias"), options.silu};
  if (weight.size(1) == 0) {
    fail<ArgumentError>("{}: a weight of shape {} has no taps", op_name, weight.shape());
  }
  const auto [output, states] =
      convolve(given.rows(x, "x", given.channels()), filter,
               given.states(options.state, weight.size(1) - 1, given.channels()), given.lengths());
  return given.results(output, states);
}

}  // namespace treadle
