#include "ops/normalization.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/normalization_kernels.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/layer_checks.h"
#include "treadle/autograd.h"

namespace treadle {
namespace {

struct NormParameters {
  NormKind kind = NormKind::layer;
  float epsilon = 0;
  bool wants_gain = false;  // of the gradient

  bool operator==(const NormParameters&) const = default;
};

// Inputs: the input, the gain, the output's gradient. Outputs: the input's gradient, and maybe rows
// that add up to the gain's.
struct NormGradient final : ValueOp<NormGradient, NormParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "norm_gradient"; }

  OutputTypes check(Inputs inputs) const override {
    const int64_t width = inputs[0].size(-1);
    const int64_t runs = std::clamp<int64_t>(inputs[0].element_count() / width / 16, 1, 64);
    OutputTypes types(TensorType{inputs[0].shape()});
    if (wants_gain) types.push_back({{runs, width}});
    return types;
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    NormalizationKernels::on_cpu().norm_gradient(
        {.centers = kind == NormKind::layer,
         .input = last_axis_input(inputs[0]),
         .gain = inputs[1].data<float>(),
         .epsilon = epsilon,
         .gradient = last_axis_input(inputs[2]),
         .input_gradient = last_axis_output(outputs[0]),
         .gain_gradients = wants_gain ? output_rows(outputs[1]) : OutputRows()});
  }
};

// Inputs: the input, the gain, the bias.
struct Normalize final : ValueOp<Normalize, NormParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "norm"; }

  OutputTypes check(Inputs inputs) const override {
    if (inputs[1].defined()) require_vector(inputs[1], "the gain", inputs[0].size(-1));
    if (inputs[2].defined()) require_vector(inputs[2], "the bias", inputs[0].size(-1));
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.norm({.kind = kind,
                  .input = last_axis_input(inputs[0]),
                  .gain = inputs[1].data<float>(),
                  .bias = inputs[2].data<float>(),
                  .epsilon = epsilon,
                  .output = last_axis_output(outputs[0])});
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {0b11}}; }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& input = backward.inputs[0];
    const Tensor& gain = backward.inputs[1];
    const Tensor& gradient = backward.gradient();
    Tensors results;
    if (GradMode::enabled() || !input.device().is_cpu()) {
      const Standardized standardized(input, -1, kind == NormKind::layer, epsilon);
      results = {standardized.input_gradient(scale_and_shift(gradient, gain)),
                 backward.wants(1) ? gradient * standardized.values() : Tensor()};
    } else {
      results = dispatch_many(NormGradient({kind, epsilon, backward.wants(1)}),
                              {input, gain, with_rows(gradient)});
    }
    results.resize(3);
    if (backward.wants(2)) results[2] = gradient;
    return results;
  }
};

// The operands have one dtype, float32 or float64.
Tensor normalized_rows(const Tensor& x, NormKind kind, const Tensor& gain, const Tensor& bias,
                       double epsilon) {
  const bool to_unit_length = kind == NormKind::unit_length;
  if (x.dtype() == DType::float32 && x.element_count() > 0 &&
      !(to_unit_length && tracks({x, gain, bias}))) {
    return dispatch(Normalize({kind, static_cast<float>(epsilon)}),
                    {with_rows(x), gain.defined() ? with_rows(gain) : gain,
                     bias.defined() ? with_rows(bias) : bias});
  }
  return scale_and_shift(to_unit_length
                             ? nn::normalize(x, 2, -1, epsilon)
                             : Standardized(x, -1, kind == NormKind::layer, epsilon).values(),
                         gain, bias);
}

Tensor normalized_axes(std::string_view op, NormKind kind, const Tensor& x, const Shape& sizes,
                       const Tensor& weight, const Tensor& bias, std::optional<double> eps) {
  const Precision precision(op, {&x}, {&weight, &bias});
  const int leading = x.rank() - sizes.rank();
  if (sizes.rank() == 0 || leading < 0 ||
      !std::equal(sizes.begin(), sizes.end(), x.shape().begin() + leading)) {
    fail<ArgumentError>("{}: normalized_shape {} must be the last sizes of the input's shape {}",
                        op, sizes, x.shape());
  }
  require_shape(op, "the weight", weight, sizes);
  require_shape(op, "the bias", bias, sizes);
  const double epsilon = eps.value_or(precision.is_float32() ? 0x1p-23 : 0x1p-52);
  require_between(op, "eps", epsilon, 0, std::numeric_limits<float>::max());
  const auto merged = [&](const Tensor& operand) {
    if (!operand.defined() || sizes.rank() == 1) return precision.widen(operand);
    Shape shape(std::span(operand.shape().begin(), operand.rank() - sizes.rank()));
    shape.push_back(count_of(sizes));
    return reshape(precision.widen(operand), shape);
  };
  const Tensor result =
      precision.narrow(normalized_rows(merged(x), kind, merged(weight), merged(bias), epsilon));
  return sizes.rank() == 1 ? result : reshape(result, x.shape());
}

// total^(1 / p), with a gradient of zero at zero.
Tensor root(const Tensor& total, double p) {
  return zero_at_zero(total, [p](const Tensor& safe) { return pow(safe, 1 / p); });
}

// Gives `x` as `scale` gives it, widened. An empty one has nothing to measure.
template <class Scale>
Tensor rescaled(std::string_view op, const Tensor& x, const Axes& axes, const Scale& scale) {
  const Precision precision(op, {&x});
  checked_axes(axes, x.rank(), op);
  if (x.element_count() == 0) return copy(x);
  return precision.narrow(scale(precision.widen(x), ReduceOptions{axes, true}));
}

}  // namespace

Tensor with_rows(const Tensor& x) {
  return x.rank() == 2 && x.stride(1) == 1 ? x : contiguous(x);
}

OutputRows last_axis_output(const Tensor& x) {
  if (x.rank() == 2) return output_rows(x);
  return {x.data<float>(), x.element_count() / x.size(-1), x.size(-1), x.size(-1)};
}

InputRows last_axis_input(const Tensor& x) {
  const OutputRows rows = last_axis_output(x);
  return {rows.data, rows.rows, rows.columns, rows.stride};
}

Standardized::Standardized(const Tensor& x, const Axes& axes, bool centers, double epsilon)
    : over_{axes, true}, centers_(centers) {
  const Tensor centered = centers ? x - mean(x, over_) : x;
  factor_ = rsqrt(mean(square(centered), over_) + epsilon);
  values_ = centered * factor_;
}

Tensor Standardized::input_gradient(const Tensor& gradient) const {
  const Tensor centered = centers_ ? gradient - mean(gradient, over_) : gradient;
  return (centered - values_ * mean(gradient * values_, over_)) * factor_;
}

Tensor scale_and_shift(const Tensor& x, const Tensor& gain, const Tensor& bias) {
  const Tensor scaled = gain.defined() ? x * gain : x;
  return bias.defined() ? scaled + bias : scaled;
}

Tensor norm(const Tensor& input, const NormOptions& options) {
  // A decode step comes here twice a layer, with nothing to convert.
  const auto is_plain = [](const Tensor& x) {
    return x.dtype() == DType::float32 && x.is_contiguous();
  };
  const std::array<TensorReference, 3> operands{input, options.gain, options.bias};
  const Inputs inputs(operands);
  if (input.rank() > 0 && input.element_count() > 0 && std::ranges::all_of(inputs, is_plain) &&
      !tracks(inputs)) {
    return dispatch(Normalize({options.kind, options.epsilon}), inputs);
  }
  const Precision precision("norm", {&input}, {&options.gain, &options.bias});
  checked_axis(-1, input.rank(), "norm");
  return precision.narrow(normalized_rows(precision.widen(input), options.kind,
                                          precision.widen(options.gain),
                                          precision.widen(options.bias), options.epsilon));
}

Tensor nn::layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                      const Tensor& bias, double eps) {
  return normalized_axes("layer_norm", NormKind::layer, x, normalized_shape, weight, bias, eps);
}

Tensor nn::rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                    std::optional<double> eps) {
  return normalized_axes("rms_norm", NormKind::rms, x, normalized_shape, weight, {}, eps);
}

Tensor nn::normalize(const Tensor& x, double p, const Axes& axes, double eps) {
  require_positive("normalize", "p", p);
  return rescaled("normalize", x, axes, [&](const Tensor& values, const ReduceOptions& over) {
    const Tensor length = std::isinf(p) ? max(abs(values), over)
                          : p == 1      ? sum(abs(values), over)
                          : p == 2      ? root(sum(square(values), over), p)
                                        : root(sum(pow(abs(values), p), over), p);
    return values / maximum(length, eps);
  });
}

Tensor nn::z_score_normalize(const Tensor& x, const Axes& axes, double eps) {
  return rescaled("z_score_normalize", x, axes,
                  [&](const Tensor& values, const ReduceOptions& over) {
                    const Tensor centered = values - mean(values, over);
                    return centered / maximum(root(mean(square(centered), over), 2), eps);
                  });
}

Tensor nn::min_max_normalize(const Tensor& x, const Axes& axes, double eps) {
  return rescaled("min_max_normalize", x, axes,
                  [&](const Tensor& values, const ReduceOptions& over) {
                    const Tensor lowest = min(values, over);
                    return (values - lowest) / maximum(max(values, over) - lowest, eps);
                  });
}

}  // namespace treadle
