#include "ops/door.h"
#include "ops/sequences.h"
#include "ops/state_space.h"
#include "treadle/autograd.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"

namespace treadle {
namespace {

constexpr std::string_view op_name = "selective_scan";

// The inputs of every op here start with x, delta, a, b and c.
ScanArgs arguments(Inputs inputs, StateView states) {
  return {.x = input_rows(inputs[0]),
          .delta = input_rows(inputs[1]),
          .a = input_rows(inputs[2]),
          .b = input_rows(inputs[3]),
          .c = input_rows(inputs[4]),
          .states = states};
}

void run_forward(const Backend& backend, ScanArgs args, const Tensor& d, const Tensor& z,
                 bool softplus, const Tensor& output) {
  args.d = d.data<float>();
  args.z = input_rows(z);
  args.softplus = softplus;
  args.output = output_rows(output);
  kernels_of<StateSpaceKernels>(backend).scan(args);
}

// Its further inputs are d and z.
struct ContinueScan final : CheckedOp {
  bool softplus;
  StateView states;

  ContinueScan(bool softened, StateView carried) : softplus(softened), states(carried) {}
  std::string_view name() const override { return op_name; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "x");
    const int64_t rows = inputs[0].size(0);
    const int64_t channels = inputs[0].size(1);
    require_rows(inputs[1], "delta", rows, channels);
    require_rows(inputs[2], "a", -1, channels);
    require_rows(inputs[3], "b", rows, inputs[2].size(0));
    require_rows(inputs[4], "c", rows, inputs[2].size(0));
    if (inputs[5].defined()) require_vector(inputs[5], "d", channels);
    if (inputs[6].defined()) require_rows(inputs[6], "z", rows, channels);
    require_spans(states.spans, rows, op_name);
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    run_forward(backend, arguments(inputs, states), inputs[5], inputs[6], softplus, outputs[0]);
  }
};

// From x, delta, a, b, c and the first states: the output and the last states.
Tensors decomposed(const Tensors& inputs, std::span<const int64_t> lengths) {
  const Tensor delta = expand_dims(inputs[1], 1);
  const Tensor pushes = delta * expand_dims(inputs[0], 1) * expand_dims(inputs[3], 2);
  const Tensors decays = unstack(exp(delta * inputs[2]));
  Tensors history = unstack(pushes);
  Tensors states = unstack(inputs[5]);
  for (size_t sequence = 0, row = 0; sequence < lengths.size(); ++sequence) {
    for (int64_t step = 0; step < lengths[sequence]; ++step, ++row) {
      states[sequence] = history[row] = decays[row] * states[sequence] + history[row];
    }
  }
  return {sum((history.empty() ? pushes : stack(history)) * expand_dims(inputs[4], 2), {.axes = 1}),
          states.empty() ? inputs[5] : stack(states)};
}

struct ScanParameters {
  std::vector<int64_t> lengths;
  bool softplus = false;

  bool operator==(const ScanParameters&) const = default;
};

// Its further inputs are the first states, and the gradients of the output and of the last states.
// The outputs are the gradients of x and delta, of b and c, of a, and of the first states.
struct ScanBackward final : ValueOp<ScanBackward, ScanParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "selective_scan_backward"; }

  OutputTypes check(Inputs inputs) const override {
    const int64_t rows = inputs[0].size(0);
    return {TensorType{{2, rows, inputs[0].size(1)}}, TensorType{{2, rows, inputs[3].size(1)}},
            TensorType{inputs[2].shape()}, TensorType{inputs[5].shape()}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const auto half = [&](int output, int64_t index) {
      return output_rows(select(outputs[output], 0, index));
    };
    copy_states(inputs[7], outputs[3]);
    const std::vector<StateSpan> spans = spans_over(inputs[5], lengths);
    kernels_of<StateSpaceKernels>(backend).scan_backward(arguments(inputs, {spans}),
                                                         {.output = input_rows(inputs[6]),
                                                          .states = outputs[3].data<float>(),
                                                          .x = half(0, 0),
                                                          .delta = half(0, 1),
                                                          .a = output_rows(outputs[2]),
                                                          .b = half(1, 0),
                                                          .c = half(1, 1)});
  }
};

// Its further inputs are the first states, d and z, and its second output is the last states.
// SequenceArguments has checked them all. On the tape, it has no d, z or softplus.
struct Scan final : ValueOp<Scan, ScanParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return op_name; }

  OutputTypes check(Inputs inputs) const override {
    return {TensorType{inputs[0].shape()}, TensorType{inputs[5].shape()}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    copy_states(inputs[5], outputs[1]);
    const std::vector<StateSpan> spans = spans_over(outputs[1], lengths);
    run_forward(backend, arguments(inputs, {spans}), inputs[6], inputs[7], softplus, outputs[0]);
  }

  Tensors gradients(const Backward& backward) const override {
    Tensors inputs = backward.inputs.copies();
    inputs.resize(6);
    if (GradMode::enabled()) {
      // Each needs a node of its own, since one input may have been computed from another.
      for (Tensor& input : inputs) input = requires_grad(input) ? copy(input) : parameter(input);
      return treadle::gradients(
          decomposed(inputs, lengths), inputs,
          {{backward.gradients[0], backward.gradients[1]}, /*create_graph=*/true});
    }
    for (const Tensor& gradient : backward.gradients) inputs.push_back(contiguous(gradient));
    const Tensors results = dispatch_many(ScanBackward(parameters()), inputs);
    return {select(results[0], 0, 0), select(results[0], 0, 1), results[2],
            select(results[1], 0, 0), select(results[1], 0, 1), results[3]};
  }
};

Tensors scan(const ScanInputs& inputs, const Tensor& states, const std::vector<int64_t>& lengths) {
  const auto& [x, delta, a, b, c, d, z, softplus] = inputs;
  const bool has_kernel = x.dtype() == DType::float32;
  if (has_kernel && !tracks({x, delta, a, b, c, states, d, z})) {
    return dispatch_many(Scan({lengths, softplus}), {x, delta, a, b, c, states, d, z});
  }
  const Tensors bare{x, softplus ? nn::softplus(delta) : delta, a, b, c, states, {}, {}};
  Tensors outputs = has_kernel ? dispatch_many(Scan({lengths}), bare) : decomposed(bare, lengths);
  if (d.defined()) outputs[0] = outputs[0] + d * x;
  if (z.defined()) outputs[0] = outputs[0] * nn::silu(z);
  return outputs;
}

}  // namespace

Tensor selective_scan(const ScanInputs& inputs, const Recurrence& recurrence) {
  const auto& [x, delta, a, b, c, d, z, softplus] = inputs;
  if (!recurrence.carried.spans.empty()) {
    return dispatch(ContinueScan(softplus, recurrence.carried), {x, delta, a, b, c, d, z});
  }
  const std::span lengths = recurrence.lengths;
  return nn::selective_scan(x, delta, matrix_transpose(a), b, c,
                            {.d = d,
                             .z = z,
                             .delta_softplus = softplus,
                             .lengths = {lengths.begin(), lengths.end()}})
      .output;
}

nn::OutputAndState nn::selective_scan(const Tensor& x, const Tensor& delta, const Tensor& a,
                                      const Tensor& b, const Tensor& c,
                                      const SelectiveScanOptions& options) {
  for (const Tensor* tensor : {&delta, &b, &c}) require_defined(*tensor, op_name);
  const SequenceArguments given(
      op_name, x, options.lengths,
      {&delta, &a, &b, &c, &options.d, &options.z, &options.delta_bias, &options.state});
  const int64_t channels = given.channels();
  const Tensor rates = given.weights(a, "a");
  const int64_t size = rates.size(0);
  ScanInputs inputs{.x = given.rows(x, "x", channels),
                    .delta = given.rows(delta, "delta", channels),
                    .a = rates,
                    .b = given.rows(b, "b", size),
                    .c = given.rows(c, "c", size),
                    .d = given.per_channel(options.d, "d"),
                    .z = given.rows(options.z, "z", channels),
                    .softplus = options.delta_softplus};
  if (options.delta_bias.defined()) {
    inputs.delta = inputs.delta + given.per_channel(options.delta_bias, "delta_bias");
  }
  const Tensor states = contiguous(matrix_transpose(given.states(options.state, channels, size)));
  const Tensors outputs = scan(inputs, states, given.lengths());
  return given.results(outputs[0], matrix_transpose(outputs[1]));
}

}  // namespace treadle
