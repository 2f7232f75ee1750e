#include <limits>

#include "backends/pooling_kernels.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "ops/selection.h"
#include "ops/windows.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"
#include "treadle/sorting.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

TensorType input_type(const PoolingShape& shape) {
  return channels_last_type(shape.windows.batch, shape.channels, shape.windows.input);
}

TensorType output_type(const PoolingShape& shape) {
  return channels_last_type(shape.windows.batch, shape.channels, shape.windows.output);
}

// Inputs: the output's gradient, and the positions of the maxima.
struct SpreadMaximum final : ValueOp<SpreadMaximum, PoolingShape> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "max_pool_gradient"; }
  OutputTypes check(Inputs /*inputs*/) const override { return input_type(*this); }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    PoolingKernels::on_cpu().spread_maximum(*this, inputs[0].data<float>(),
                                            inputs[1].data<int32_t>(), outputs[0].data<float>());
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {0b10}}; }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& positions = backward.inputs[1];
    return {reshape(take_along_axis(flatten(backward.gradient(), 2), flatten(positions, 2)),
                    positions.shape())};
  }
};

// Outputs: the maxima, and their positions.
struct PoolMaximum final : ValueOp<PoolMaximum, PoolingShape> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "max_pool"; }

  OutputTypes check(Inputs /*inputs*/) const override {
    const TensorType values = output_type(*this);
    return {values, {values.shape, DType::int32, values.order}};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    PoolingKernels::on_cpu().maximum(*this, inputs[0].data<float>(), outputs[0].data<float>(),
                                     outputs[1].data<int32_t>());
  }

  Kept keeps(Positions /*wanted*/) const override { return {.outputs = {0b10}}; }

  Tensors gradients(const Backward& backward) const override {
    return {dispatch(SpreadMaximum(parameters()),
                     {channels_last(backward.gradient()), backward.outputs[1]})};
  }
};

struct AverageParameters {
  PoolingShape shape;
  bool spreads = false;  // the transpose, so that each is the other's gradient

  bool operator==(const AverageParameters&) const = default;
};

struct PoolAverage final : ValueOp<PoolAverage, AverageParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return spreads ? "avg_pool_gradient" : "avg_pool"; }

  OutputTypes check(Inputs /*inputs*/) const override {
    return spreads ? input_type(shape) : output_type(shape);
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const PoolingKernels& kernels = PoolingKernels::on_cpu();
    const float* source = inputs[0].data<float>();
    float* target = outputs[0].data<float>();
    spreads ? kernels.spread_average(shape, source, target)
            : kernels.average(shape, source, target);
  }

  Kept keeps(Positions /*wanted*/) const override { return {}; }

  Tensors gradients(const Backward& backward) const override {
    return {dispatch(PoolAverage({shape, !spreads}), {channels_last(backward.gradient())})};
  }
};

// One axis at a time, from the last, which leaves the first of equal elements.
Tensor decomposed_maximum(const WindowGeometry& windows, Tensor x) {
  for (int axis = windows.rank() - 1; axis >= 0; --axis) {
    const Tensor taps = windows_along(x, windows, axis, -std::numeric_limits<double>::infinity());
    x = squeeze(take_along_axis(taps, argmax(taps, {-1, true}), -1, unchecked_indices), -1);
  }
  return x;
}

Tensor window_sums(const WindowGeometry& windows, Tensor x) {
  for (int axis = 0; axis < windows.rank(); ++axis) {
    x = sum(windows_along(x, windows, axis, 0), {-1});
  }
  return x;
}

Tensor decomposed_average(const PoolingShape& shape, const Tensor& x) {
  WindowGeometry counted = shape.windows;
  for (int axis = 0; shape.counts_padding && axis < counted.rank(); ++axis) {
    counted.input[axis] += 2 * counted.padding[axis];
    counted.padding[axis] = 0;
  }
  const Tensor everywhere =
      ones(channels_last_type(1, 1, counted.input).shape, x.dtype(), x.device());
  return window_sums(shape.windows, x) / window_sums(counted, everywhere);
}

PoolingShape pooling_shape(std::string_view op, const Tensor& x, const PerAxis& kernel_size,
                           const PoolOptions& options) {
  const Shape sizes = spatial_sizes(op, "the input", x);
  const int rank = sizes.rank();
  WindowGeometry windows{
      .batch = x.size(0),
      .input = sizes,
      .kernel = for_each_axis(op, "kernel_size", kernel_size, rank, 1),
      .stride = for_each_axis(op, "stride", options.stride.value_or(kernel_size), rank, 1),
      .padding = for_each_axis(op, "padding", options.padding, rank, 0),
      .dilation = for_each_axis(op, "dilation", options.dilation, rank, 1)};
  // These two leave no window without an element.
  for (int axis = 0; axis < rank; ++axis) {
    if (2 * windows.padding[axis] > windows.kernel[axis]) {
      fail<ArgumentError>("{}: padding {} must be at most half of the kernel {}", op,
                          windows.padding, windows.kernel);
    }
    if (windows.padding[axis] > 0 && windows.dilation[axis] > sizes[axis]) {
      fail<ArgumentError>("{}: with padding, dilation {} must be within the input's sizes {}", op,
                          windows.dilation, sizes);
    }
  }
  count_windows(op, windows, for_each_axis(op, "", 0, rank, 0), options.ceil_mode);
  return {windows, x.size(1), options.count_include_pad};
}

bool has_kernel(const Tensor& source, const PoolingShape& shape) {
  return source.device().is_cpu() && source.dtype() == DType::float32 && shape.windows.batch > 0 &&
         shape.channels > 0 && count_of(shape.windows.input) <= std::numeric_limits<int32_t>::max();
}

}  // namespace

Tensor max_pool(const Tensor& x, const PerAxis& kernel_size, const PoolOptions& options) {
  const Precision precision("max_pool", {&x});
  const PoolingShape shape = pooling_shape("max_pool", x, kernel_size, options);
  const Tensor source = precision.widen(x);
  return precision.narrow(has_kernel(source, shape)
                              ? dispatch_many(PoolMaximum(shape), {channels_last(source)})[0]
                              : decomposed_maximum(shape.windows, source));
}

Tensor avg_pool(const Tensor& x, const PerAxis& kernel_size, const PoolOptions& options) {
  const Precision precision("avg_pool", {&x});
  for (const int64_t dilation : options.dilation.values()) {
    require_between("avg_pool", "dilation", static_cast<double>(dilation), 1, 1);
  }
  const PoolingShape shape = pooling_shape("avg_pool", x, kernel_size, options);
  const Tensor source = precision.widen(x);
  return precision.narrow(has_kernel(source, shape)
                              ? dispatch(PoolAverage({shape}), {channels_last(source)})
                              : decomposed_average(shape, source));
}

}  // namespace treadle::nn
