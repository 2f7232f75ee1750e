#include <array>

#include "backends/convolution_kernels.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "ops/normalization.h"
#include "ops/windows.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"

namespace treadle::nn {
namespace {

// sum(conv(input, weight) × output) is linear in each of the three. Its derivative by the output is
// the convolution, by the input the transposed one, and by the weight the weight's gradient. So
// each has the other two as its gradients, to any order.
enum Role : uint8_t { input_role, weight_role, output_role };
using Operands = std::array<Tensor, 3>;

// The other two roles, in order.
std::array<Role, 2> others(Role role) {
  return {role == input_role ? weight_role : input_role,
          role == output_role ? weight_role : output_role};
}

struct ConvolveParameters {
  ConvolutionShape shape;
  Role result = output_role;

  bool operator==(const ConvolveParameters&) const = default;
};

Tensor convolve(const ConvolveParameters& parameters, const Operands& operands, const Tensor& bias);

// Inputs: the two other roles, and a bias.
struct Convolve final : ValueOp<Convolve, ConvolveParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override {
    return std::array{"conv_transpose", "conv_weight_gradient", "conv"}[result];
  }

  Shape weight_shape() const {
    Shape sizes{shape.groups * shape.outputs, shape.inputs};
    for (const int64_t size : shape.windows.kernel) sizes.push_back(size);
    return sizes;
  }

  OutputTypes check(Inputs /*inputs*/) const override {
    const WindowGeometry& windows = shape.windows;
    if (result == weight_role) return TensorType{weight_shape()};
    return result == input_role
               ? channels_last_type(windows.batch, shape.groups * shape.inputs, windows.input)
               : channels_last_type(windows.batch, shape.groups * shape.outputs, windows.output);
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const ConvolutionKernels& kernels = ConvolutionKernels::on_cpu();
    const float* first = inputs[0].data<float>();
    const float* second = inputs[1].data<float>();
    const float* bias = inputs[2].data<float>();
    float* target = outputs[0].data<float>();
    if (result == output_role) kernels.forward(shape, first, second, bias, target);
    if (result == input_role) kernels.transposed(shape, second, first, bias, target);
    if (result == weight_role) kernels.weight_gradient(shape, first, second, target);
  }

  profile::Work work(Inputs /*inputs*/) const override {
    const int64_t weights = count_of(weight_shape());
    return {weight_shape(), 2 * weights * shape.windows.batch * count_of(shape.windows.output),
            weights * size_of(DType::float32)};
  }

  Kept keeps(Positions wanted) const override {
    return {.inputs = {(wanted.has(0) ? 0b10U : 0) | (wanted.has(1) ? 0b01U : 0)}};
  }

  Tensors gradients(const Backward& backward) const override {
    const std::array<Role, 2> roles = others(result);
    Operands operands;
    operands[roles[0]] = backward.inputs[0];
    operands[roles[1]] = backward.inputs[1];
    operands[result] =
        result == weight_role ? backward.gradient() : channels_last(backward.gradient());
    Tensors results(3);
    for (int i = 0; i < 2; ++i) {
      if (backward.wants(i)) results[i] = convolve({shape, roles[i]}, operands, {});
    }
    if (backward.wants(2))
      results[2] = sum(operands[result], {other_axes(operands[result].rank())});
    return results;
  }
};

Tensor convolve(const ConvolveParameters& parameters, const Operands& operands,
                const Tensor& bias) {
  const auto laid_out = [&](Role role) {
    return role == weight_role ? contiguous(operands[role]) : channels_last(operands[role]);
  };
  const auto [first, second] = others(parameters.result);
  return dispatch(Convolve(parameters),
                  {laid_out(first), laid_out(second), bias.defined() ? contiguous(bias) : bias});
}

// Copies out every window, and multiplies those by each group's weights.
Tensor decomposed_conv(const ConvolutionShape& shape, Tensor x, const Tensor& weight) {
  const WindowGeometry& windows = shape.windows;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    x = flatten(moveaxis(windows_along(x, windows, axis, 0), -1, 2), 1, 2);
  }
  const int64_t depth = shape.inputs * count_of(windows.kernel);
  const Tensor products =
      matmul(reshape(weight, {shape.groups, shape.outputs, depth}),
             reshape(x, {windows.batch, shape.groups, depth, count_of(windows.output)}));
  return reshape(
      products,
      channels_last_type(windows.batch, shape.groups * shape.outputs, windows.output).shape);
}

// Puts zeros between the elements, and convolves with the weight turned around.
Tensor decomposed_transpose(const ConvolutionShape& shape, Tensor x, const Tensor& weight) {
  const WindowGeometry& windows = shape.windows;
  WindowGeometry turned = windows;
  turned.output = windows.input;
  Shape spatial_axes;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    std::vector<std::array<int64_t, 2>> widths(x.rank() + 1);
    widths[3 + axis] = {0, windows.stride[axis] - 1};
    x = flatten(pad(expand_dims(x, 3 + axis), widths), 2 + axis, 3 + axis);
    const int64_t padding = windows.span(axis) - 1 - windows.padding[axis];
    const int64_t size = x.size(2 + axis);
    if (padding < 0) x = slice(x, 2 + axis, std::min(-padding, size), size);
    turned.input[axis] = x.size(2 + axis);
    turned.padding[axis] = std::max<int64_t>(padding, 0);
    turned.stride[axis] = 1;
    spatial_axes.push_back(2 + axis);
  }
  const Tensor grouped =
      reshape(flip(weight, Axes(spatial_axes)),
              {shape.groups, shape.outputs, shape.inputs, count_of(windows.kernel)});
  return decomposed_conv({turned, shape.groups, shape.outputs, shape.inputs}, x,
                         swapaxes(grouped, 1, 2));
}

// All but the sizes of the result. `x` stands for the input.
template <class Options>
WindowGeometry windows_of(std::string_view op, const Tensor& x, const Tensor& weight,
                          const Options& options) {
  const Shape sizes = spatial_sizes(op, "the input", x);
  if (weight.rank() != x.rank()) {
    fail<ArgumentError>("{}: the input {} and the weight {} must have as many axes", op, x.shape(),
                        weight.shape());
  }
  if (options.groups < 1 || options.groups > max_window_number ||
      weight.size(0) % options.groups != 0) {
    fail<ArgumentError>("{}: groups must divide the first size of the weight {}, but is {}", op,
                        weight.shape(), options.groups);
  }
  return {.batch = x.size(0),
          .input = sizes,
          .kernel = spatial_sizes(op, "the weight", weight),
          .stride = for_each_axis(op, "stride", options.stride, sizes.rank(), 1),
          .padding = for_each_axis(op, "padding", options.padding, sizes.rank(), 0),
          .dilation = for_each_axis(op, "dilation", options.dilation, sizes.rank(), 1)};
}

Tensor convolution(std::string_view op, const ConvolveParameters& parameters,
                   const Precision& precision, const Tensor& x, const Tensor& weight,
                   const Tensor& bias) {
  const ConvolutionShape& shape = parameters.shape;
  const bool transposed = parameters.result == input_role;
  if (x.size(1) % shape.groups != 0 ||
      x.size(1) / shape.groups != (transposed ? shape.outputs : shape.inputs)) {
    fail<ArgumentError>(
        "{}: the input {} has {} channels, which doesn't suit the weight {} in {} group(s)", op,
        x.shape(), x.size(1), weight.shape(), shape.groups);
  }
  const Shape channels{shape.groups, transposed ? shape.inputs : shape.outputs};
  require_shape(op, "the bias", bias, {bytes_of(channels, DType::int8)});
  require_same_device(x, weight, op);
  const Tensor source = precision.widen(x);
  const Tensor weights = precision.widen(weight);
  if (x.device().is_cpu() && precision.is_float32() && x.element_count() > 0 &&
      weight.element_count() > 0) {
    return precision.narrow(convolve(parameters, {source, weights, source}, precision.widen(bias)));
  }
  const Tensor result = transposed ? decomposed_transpose(shape, source, weights)
                                   : decomposed_conv(shape, source, weights);
  return precision.narrow(
      scale_and_shift(result, {}, along_channels(precision.widen(bias), x.rank())));
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  constexpr std::string_view op = "conv";
  const Precision precision(op, {&x, &weight}, {&bias});
  WindowGeometry windows = windows_of(op, x, weight, options);
  count_windows(op, windows,
                for_each_axis(op, "end_padding", options.end_padding, windows.rank(), 0));
  const ConvolutionShape shape{windows, options.groups, weight.size(1),
                               weight.size(0) / options.groups};
  return convolution(op, {shape, output_role}, precision, x, weight, bias);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  constexpr std::string_view op = "conv_transpose";
  const Precision precision(op, {&x, &weight}, {&bias});
  WindowGeometry windows = windows_of(op, x, weight, options);
  const Shape extra =
      for_each_axis(op, "output_padding", options.output_padding, windows.rank(), 0);
  windows.output = windows.input;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    if (extra[axis] >= std::max(windows.stride[axis], windows.dilation[axis])) {
      fail<ArgumentError>("{}: output_padding {} must be below the stride {} or the dilation {}",
                          op, extra, windows.stride, windows.dilation);
    }
    windows.input[axis] += windows.overhang(axis) - windows.padding[axis] + extra[axis];
    if (windows.input[axis] < 1) {
      fail<ArgumentError>("{}: padding {} leaves nothing of the input {} with the weight {}", op,
                          windows.padding, x.shape(), weight.shape());
    }
  }
  const ConvolutionShape shape{windows, options.groups, weight.size(1),
                               weight.size(0) / options.groups};
  return convolution(op, {shape, input_role}, precision, x, weight, bias);
}

}  // namespace treadle::nn
