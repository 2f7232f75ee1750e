// treadle.nn.functional, and what the modules share with C++.

#include "arrays.h"
#include "bindings.h"
#include "nn/state.h"
#include "shared_parts.h"
#include "treadle/error.h"
#include "treadle/functional.h"
#include "treadle/losses.h"
#include "treadle/module.h"

namespace treadle::python {
namespace {

using Text = const std::string&;
using In = const Tensor&;
using Maybe = const OptionalTensor&;
using Sizes = const Shape&;

void bind_activations(nb::handle module) {
  define(module, "leaky_relu(x, /, negative_slope=0.01)",
         "x above zero, and x times the slope elsewhere.", nn::leaky_relu);
  define(module, "clipped_relu(x, /, limit=20.0)", "x, kept from 0 to the limit.",
         nn::clipped_relu);
  define(module, "crelu(x, /, axis=1)", "relu(x) and then relu(-x), joined along the axis.",
         nn::crelu);
  define(module, "elu(x, /, alpha=1.0)", "x above zero, and alpha * (exp(x) - 1) elsewhere.",
         nn::elu);
  define(module, "gelu(x, /, approximate='none')",
         "x times the normal distribution function of x, or its 'tanh' approximation.",
         [](In x, Text approximate) {
           if (approximate == "none") return nn::gelu(x);
           if (approximate == "tanh") return nn::gelu(x, nn::Approximation::tanh);
           throw ArgumentError("gelu: approximate must be 'none' or 'tanh', not '" + approximate +
                               "'");
         });
  define(module, "silu(x, /)", "x * sigmoid(x)", nn::silu);
  define(module, "softplus(x, /, beta=1.0)", "log(1 + exp(beta * x)) / beta", nn::softplus);
  define(module, "heaviside(x, /, at_zero=0.0)", "0 below zero, and 1 above.", nn::heaviside);
  define(module, "relu(x, /)", "x above zero, and 0 elsewhere.", relu);
  define(module, "sigmoid(x, /)", "1 / (1 + exp(-x))", sigmoid);
  define(module, "softmax(x, /, axis=-1)", "exp(x), scaled to add up to 1 along the axis.",
         nn::softmax);
  define(module, "log_softmax(x, /, axis=-1)", "The logarithm of the softmax, without underflow.",
         nn::log_softmax);
  define(module, "dropout(x, /, p=0.5, training=True)",
         "While training, zeroes each element with probability p, and divides the rest by 1 - p.",
         nn::dropout);
}

void bind_products(nb::handle module) {
  define(module, "linear(x, /, weight, bias=None)", "x @ weight.T + bias",
         [](In x, In weight, Maybe bias) { return nn::linear(x, weight, bias); });
  define(module, "embedding(ids, /, weight, padding_idx=None)",
         "The rows of the weight that the ids name. Row padding_idx gets no gradient.",
         nn::embedding);
  define(module,
         "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, "
         "is_causal=False, scale=None)",
         "softmax(query @ key.mT * scale + mask) @ value, each [..., heads, length, width].\n\n"
         "A mask's bools say which keys take part, and its floats add to the scores. Keys and\n"
         "values may have fewer heads, each shared by consecutive query heads.",
         [](In query, In key, In value, Maybe mask, double dropout, bool is_causal,
            std::optional<double> scale) {
           return nn::scaled_dot_product_attention(query, key, value,
                                                   {mask, dropout, is_causal, scale});
         });
  define(module,
         "multi_head_attention(query, key, value, num_heads, in_proj_weight, in_proj_bias, "
         "out_proj_weight, out_proj_bias, *, key_padding_mask=None, attn_mask=None, "
         "is_causal=False, dropout=0.0, batch_first=False)",
         "The output of nn.MultiheadAttention, and each head's weights. A true bool hides a key.",
         [](In query, In key, In value, int64_t heads, In in_weight, Maybe in_bias, In out_weight,
            Maybe out_bias, Maybe padding, Maybe mask, bool is_causal, double dropout,
            bool batch_first) {
           const auto [output, weights] = nn::multi_head_attention(
               query, key, value, heads, {in_weight, in_bias, out_weight, out_bias},
               {padding, mask, is_causal}, {dropout, batch_first});
           return Tensors{output, weights};
         });
}

void bind_windows(nb::handle module) {
  using nn::PerAxis;
  define(module,
         "conv(x, /, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, end_padding=0)",
         "Convolves [batch, inputs, spatial...] with [outputs, inputs / groups, kernel...].",
         [](In x, In weight, Maybe bias, Sizes stride, Sizes padding, Sizes dilation,
            int64_t groups, Sizes end_padding) {
           return nn::conv(x, weight, bias,
                           {PerAxis(stride), PerAxis(padding), PerAxis(dilation), groups,
                            PerAxis(end_padding)});
         });
  define(module,
         "conv_transpose(x, /, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, "
         "dilation=1)",
         "The transpose of a convolution. The weight is [inputs, outputs / groups, kernel...].",
         [](In x, In weight, Maybe bias, Sizes stride, Sizes padding, Sizes output_padding,
            int64_t groups, Sizes dilation) {
           return nn::conv_transpose(x, weight, bias,
                                     {PerAxis(stride), PerAxis(padding), PerAxis(output_padding),
                                      PerAxis(dilation), groups});
         });
  define(module, "max_pool(x, /, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
         "The largest element of each window of [batch, channels, spatial...].",
         [](In x, Sizes kernel, const std::optional<Shape>& stride, Sizes padding, Sizes dilation,
            bool ceil_mode) {
           return nn::max_pool(
               x, PerAxis(kernel),
               {PerAxis(stride.value_or(kernel)), PerAxis(padding), PerAxis(dilation), ceil_mode});
         });
  define(module,
         "avg_pool(x, /, kernel_size, stride=None, padding=0, ceil_mode=False, "
         "count_include_pad=True)",
         "The mean of each window of [batch, channels, spatial...].",
         [](In x, Sizes kernel, const std::optional<Shape>& stride, Sizes padding, bool ceil_mode,
            bool counts_padding) {
           return nn::avg_pool(
               x, PerAxis(kernel),
               {PerAxis(stride.value_or(kernel)), PerAxis(padding), 1, ceil_mode, counts_padding});
         });
}

void bind_norms(nb::handle module) {
  define(module,
         "batch_norm(x, /, running_mean, running_var, weight=None, bias=None, training=False, "
         "momentum=0.1, eps=1e-5)",
         "Normalizes each channel of [batch, channels, ...]. While training it uses the batch's\n"
         "own statistics, and moves the running ones, if any, toward them in place.",
         [](In x, Maybe running_mean, Maybe running_var, Maybe weight, Maybe bias, bool training,
            double momentum, double eps) {
           return nn::batch_norm(x, running_mean, running_var,
                                 {weight, bias, training, momentum, eps});
         });
  define(module, "layer_norm(x, /, normalized_shape, weight=None, bias=None, eps=1e-5)",
         "Gives the last axes mean 0 and variance 1, and then scales and shifts.",
         [](In x, Sizes shape, Maybe weight, Maybe bias, double eps) {
           return nn::layer_norm(x, shape, weight, bias, eps);
         });
  define(module, "rms_norm(x, /, normalized_shape, weight=None, eps=None)",
         "Gives the last axes a mean square of 1, and then scales.",
         [](In x, Sizes shape, Maybe weight, std::optional<double> eps) {
           return nn::rms_norm(x, shape, weight, eps);
         });
  define(module, "normalize(x, /, p=2.0, axis=1, eps=1e-12)", "x / max(its p-norm, eps)",
         nn::normalize);
  define(module, "z_score_normalize(x, /, axis=-1, eps=1e-12)",
         "(x - mean) / max(standard deviation, eps)", nn::z_score_normalize);
  define(module, "min_max_normalize(x, /, axis=-1, eps=1e-12)", "(x - min) / max(max - min, eps)",
         nn::min_max_normalize);
}

void bind_losses(nb::handle module) {
  define(module, "l1_loss(input, target, *, weight=None, reduction='mean')", "The absolute error.",
         [](In input, In target, Maybe weight, Text reduction) {
           return nn::l1_loss(input, target, {reduction_of("l1_loss", reduction), weight});
         });
  define(module, "mse_loss(input, target, *, weight=None, reduction='mean')", "The squared error.",
         [](In input, In target, Maybe weight, Text reduction) {
           return nn::mse_loss(input, target, {reduction_of("mse_loss", reduction), weight});
         });
  define(module, "huber_loss(input, target, *, delta=1.0, weight=None, reduction='mean')",
         "Half the squared error up to delta, and linear beyond.",
         [](In input, In target, double delta, Maybe weight, Text reduction) {
           return nn::huber_loss(input, target, delta,
                                 {reduction_of("huber_loss", reduction), weight});
         });
  define(module, "hinge_loss(input, labels, *, p=1.0, weight=None, reduction='mean')",
         "max(0, 1 - x) ** p for the label's class, and max(0, 1 + x) ** p for the others.",
         [](In input, In labels, double p, Maybe weight, Text reduction) {
           return nn::hinge_loss(input, labels, p, {reduction_of("hinge_loss", reduction), weight});
         });
  define(module, "gaussian_kl_divergence(mean, log_variance, *, weight=None, reduction='mean')",
         "The divergence of N(mean, exp(log_variance)) from N(0, 1).",
         [](In mean, In log_variance, Maybe weight, Text reduction) {
           return nn::gaussian_kl_divergence(
               mean, log_variance, {reduction_of("gaussian_kl_divergence", reduction), weight});
         });
  define(module, "binary_cross_entropy(input, target, weight=None, *, reduction='mean')",
         "From probabilities, whose logarithms are kept above -100.",
         [](In input, In target, Maybe weight, Text reduction) {
           return nn::binary_cross_entropy(
               input, target, {reduction_of("binary_cross_entropy", reduction), weight});
         });
  define(module,
         "binary_cross_entropy_with_logits(input, target, weight=None, *, reduction='mean', "
         "pos_weight=None)",
         "From logits. pos_weight multiplies the term of the positive class.",
         [](In input, In target, Maybe weight, Text reduction, Maybe pos_weight) {
           return nn::binary_cross_entropy_with_logits(
               input, target, {reduction_of("binary_cross_entropy_with_logits", reduction), weight},
               pos_weight);
         });
  define(module,
         "cross_entropy(input, target, weight=None, *, ignore_index=-100, reduction='mean', "
         "label_smoothing=0.0, sample_weight=None)",
         "Of logits [classes] or [batch, classes, ...], against integer labels or probabilities.",
         [](In input, In target, Maybe weight, int64_t ignored, Text reduction, double smoothing,
            Maybe sample_weight) {
           return nn::cross_entropy(input, target,
                                    {reduction_of("cross_entropy", reduction), weight,
                                     sample_weight, ignored, smoothing});
         });
  define(module,
         "nll_loss(input, target, weight=None, *, ignore_index=-100, reduction='mean', "
         "label_smoothing=0.0, sample_weight=None)",
         "cross_entropy, from log-probabilities.",
         [](In input, In target, Maybe weight, int64_t ignored, Text reduction, double smoothing,
            Maybe sample_weight) {
           return nn::nll_loss(
               input, target,
               {reduction_of("nll_loss", reduction), weight, sample_weight, ignored, smoothing});
         });
  define(module, "accuracy(input, labels, *, ignore_index=-100)",
         "The share of the labels, of those not ignored, whose class has the top score.",
         nn::accuracy);
}

NamedTensors state_of(const std::vector<std::string>& names, const Tensors& tensors) {
  NamedTensors state;
  for (size_t i = 0; i < std::min(names.size(), tensors.size()); ++i) state[names[i]] = tensors[i];
  return state;
}

}  // namespace

nn::Reduction reduction_of(const char* op, Text name) {
  if (name == "mean") return nn::Reduction::mean;
  if (name == "sum") return nn::Reduction::sum;
  if (name == "none") return nn::Reduction::none;
  throw ArgumentError(op + (": reduction must be 'mean', 'sum' or 'none', not '" + name + "'"));
}

void bind_layers(nb::module_ module) {
  bind_activations(module);
  bind_products(module);
  bind_windows(module);
  bind_norms(module);
  bind_losses(module);
  define(module, "fan_in_parameter(shape, fan_in)",
         "A float32 parameter, uniform within 1 / sqrt(fan_in) of zero.", nn::fan_in_parameter);
  define(module, "load_state(target_names, targets, source_names, sources, strict)", "",
         [](const std::vector<std::string>& target_names, const Tensors& targets,
            const std::vector<std::string>& source_names, const Tensors& sources, bool strict) {
           nn::load_state(state_of(target_names, targets), state_of(source_names, sources), strict);
         });
  define(module, "convert(x, dtype)", "Makes the Array itself refer to its converted values.",
         [](Target x, DType dtype) {
           const Tensor old = *x.tensor;  // dies last, since that may run Python code
           *x.tensor = nn::converted_state(old, dtype);
         });
  define(module, "move(x, device)", "Makes the Array itself refer to its values on a device.",
         [](Target x, Device device) {
           const Tensor old = *x.tensor;
           *x.tensor = without_gil([&] { return nn::moved_state(old, device); });
         });
}

}  // namespace treadle::python
