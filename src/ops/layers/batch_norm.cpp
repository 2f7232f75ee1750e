#include <limits>

#include "backends/normalization_kernels.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "ops/normalization.h"
#include "ops/windows.h"
#include "treadle/autograd.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

constexpr std::string_view op_name = "batch_norm";

// Of a channels-last tensor, with a column for each channel.
template <class T = const float>
Rows<T> channel_rows(const Tensor& x) {
  if (!x.defined()) return {};
  return {x.data<float>(), x.element_count() / x.size(1), x.size(1), x.size(1)};
}

OutputTypes two_for_each_channel(const Tensor& x) {
  const TensorType type{{x.size(1)}};
  return {type, type};
}

// Outputs: the means and the variances.
struct ChannelMoments final : ValueOp<ChannelMoments> {
  std::string_view name() const override { return "batch_moments"; }
  OutputTypes check(Inputs inputs) const override { return two_for_each_channel(inputs[0]); }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    NormalizationKernels::on_cpu().column_moments(channel_rows(inputs[0]), outputs[0].data<float>(),
                                                  outputs[1].data<float>());
  }
};

// The inputs and outputs of `NormalizationKernels::column_sums`.
struct ChannelSums final : ValueOp<ChannelSums> {
  std::string_view name() const override { return "batch_norm_sums"; }
  OutputTypes check(Inputs inputs) const override { return two_for_each_channel(inputs[0]); }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    NormalizationKernels::on_cpu().column_sums(channel_rows(inputs[0]), channel_rows(inputs[1]),
                                               inputs[2].data<float>(), outputs[0].data<float>(),
                                               outputs[1].data<float>());
  }
};

// The inputs of `ColumnAffineArgs`, in order.
struct ChannelAffine final : ValueOp<ChannelAffine> {
  std::string_view name() const override { return op_name; }

  OutputTypes check(Inputs inputs) const override {
    const Shape& shape = inputs[0].shape();
    return channels_last_type(shape[0], shape[1], Shape(std::span(shape.begin() + 2, shape.end())));
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    NormalizationKernels::on_cpu().column_affine({channel_rows(inputs[0]), inputs[1].data<float>(),
                                                  inputs[2].data<float>(), inputs[3].data<float>(),
                                                  channel_rows(inputs[4]), inputs[5].data<float>(),
                                                  channel_rows<float>(outputs[0])});
  }
};

// What a batch is normalized by: its own, or else fixed ones.
struct Moments {
  Tensor mean;
  Tensor variance;
  bool own = false;
  double eps = 0;

  Tensor factor() const { return rsqrt(variance + eps); }
  Tensor standardized(const Tensor& x) const {
    return (x - along_channels(mean, x.rank())) * along_channels(factor(), x.rank());
  }
};

// Of the input, the weight and the bias, in ordinary ops.
Tensors decomposed_gradients(const Moments& moments, const Tensor& x, const Tensor& weight,
                             const Tensor& gradient) {
  const Axes axes = other_axes(x.rank());
  const Tensor scaled = scale_and_shift(gradient, along_channels(weight, x.rank()));
  if (!moments.own) {
    return {scaled * along_channels(moments.factor(), x.rank()),
            sum(gradient * moments.standardized(x), {axes}), sum(gradient, {axes})};
  }
  const Standardized standardized(x, axes, true, moments.eps);
  return {standardized.input_gradient(scaled), sum(gradient * standardized.values(), {axes}),
          sum(gradient, {axes})};
}

Tensors fused_gradients(const Moments& moments, const Tensor& x, const Tensor& weight,
                        const Tensor& gradient) {
  const Tensors sums = dispatch_many(ChannelSums(), {gradient, x, moments.mean});
  const Tensor factor = moments.factor();
  const Tensor gain = scale_and_shift(factor, weight);
  const Tensor weight_gradient = sums[1] * factor;
  if (!moments.own) return {gradient * along_channels(gain, x.rank()), weight_gradient, sums[0]};
  const Tensor share = gain / -(x.element_count() / x.size(1));
  return {dispatch(ChannelAffine(), {x, moments.mean, weight_gradient * factor * share,
                                     sums[0] * share, gradient, gain}),
          weight_gradient, sums[0]};
}

// `x` is channels-last, and the moments are contiguous and never change.
Tensor fused(const Moments& moments, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Tensor result;
  {
    const NoGrad no_grad;
    result = dispatch(ChannelAffine(),
                      {x, moments.mean, scale_and_shift(moments.factor(), weight),
                       bias.defined() ? contiguous(bias) : zeros({x.size(1)}), Tensor(), Tensor()});
  }
  if (const std::array<TensorReference, 3> inputs{x, weight, bias}; tracks(inputs)) {
    attach_gradient(
        op_name, inputs, {&result, 1}, {.inputs = {0b11}}, [moments](const Backward& backward) {
          const auto rule = GradMode::enabled() ? decomposed_gradients : fused_gradients;
          return rule(moments, backward.inputs[0], backward.inputs[1],
                      channels_last(backward.gradient()));
        });
  }
  return result;
}

void check_arguments(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                     const BatchNormOptions& options) {
  if (x.rank() < 2) {
    fail<ArgumentError>("{}: the input must be [batch, channels, ...], not {}", op_name, x.shape());
  }
  const Shape channels{x.size(1)};
  require_shape(op_name, "running_mean", running_mean, channels);
  require_shape(op_name, "running_var", running_var, channels);
  require_shape(op_name, "the weight", options.weight, channels);
  require_shape(op_name, "the bias", options.bias, channels);
  require_between(op_name, "momentum", options.momentum, 0, 1);
  require_between(op_name, "eps", options.eps, 0, std::numeric_limits<float>::max());
  if (running_mean.defined() || running_var.defined() || !options.training) {
    if (!running_mean.defined() || !running_var.defined()) {
      fail<ArgumentError>("{}: needs running_mean and running_var, or while training neither",
                          op_name);
    }
    require_floating(running_mean, op_name);
    require_floating(running_var, op_name);
  }
  if (options.training && x.element_count() == x.size(1) && x.size(1) > 0) {
    fail<ArgumentError>(
        "{}: training needs more than one value for each channel, but the input is {}", op_name,
        x.shape());
  }
}

void move_toward(Tensor running, const Tensor& value, double momentum) {
  assign(running, running + (value - running) * momentum);
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  const Precision precision(op_name, {&x}, {&options.weight, &options.bias});
  check_arguments(x, running_mean, running_var, options);
  const bool has_kernel = x.device().is_cpu() && precision.is_float32() && x.element_count() > 0 &&
                          (options.training || !tracks({running_mean, running_var}));
  const Tensor source = has_kernel ? channels_last(precision.widen(x)) : precision.widen(x);
  Moments moments{.own = options.training, .eps = options.eps};
  if (!options.training) {
    moments.mean = copy(precision.widen(running_mean));
    moments.variance = copy(precision.widen(running_var));
  } else if (has_kernel) {
    const Tensors both = dispatch_many(ChannelMoments(), {stop_gradient(source)});
    moments.mean = both[0];
    moments.variance = both[1];
  } else {
    moments.mean = mean(source, {other_axes(x.rank())});
    moments.variance = var(source, {other_axes(x.rank())});
  }
  if (options.training && running_mean.defined() && x.element_count() > 0) {
    const NoGrad no_grad;
    const int64_t count = x.element_count() / x.size(1);
    move_toward(running_mean, moments.mean, options.momentum);
    move_toward(running_var, moments.variance * (static_cast<double>(count) / (count - 1)),
                options.momentum);
  }
  const Tensor weight = precision.widen(options.weight);
  const Tensor bias = precision.widen(options.bias);
  return precision.narrow(has_kernel ? fused(moments, source, weight, bias)
                                     : scale_and_shift(moments.standardized(source),
                                                       along_channels(weight, x.rank()),
                                                       along_channels(bias, x.rank())));
}

}  // namespace treadle::nn
