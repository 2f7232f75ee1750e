#include "ops/selection.h"

#include "core/storage.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "treadle/autograd.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// Some operands, and then the indices as the kernels take them.
Tensors with_indices(std::initializer_list<Tensor> operands, const Selection& selection,
                     const Tensors& indices) {
  Tensors inputs;
  inputs.reserve(operands.size() + indices.size());
  inputs.assign(operands);
  const Device device = inputs[0].device();
  for (const Tensor& positions : indices) {
    const DType dtype = positions.dtype();
    if (!is_integer(dtype)) {
      fail<DTypeError>("{}: indices must be integers, not {}", selection.op, dtype);
    }
    Tensor wide = dtype == DType::uint64 ? positions : astype(positions, DType::int64);
    inputs.push_back(wide.device() == device ? std::move(wide) : indices_on(device, wide));
  }
  return inputs;
}

Tensor zero_like(const Tensor& x) {
  return zeros({}, x.dtype(), x.device());
}

Kept inputs_from(int first) {
  return {.inputs = {Positions::every << first}};
}

// Inputs: x, indices...
struct Gather final : ValueOp<Gather, Selection> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "gather"; }
  OutputTypes check(Inputs inputs) const override { return TensorType{shape, inputs[0].dtype()}; }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<IndexingKernels>(backend).gather(*this, inputs[0], inputs.subspan(1), outputs[0]);
  }
  Kept keeps(Positions /*wanted*/) const override { return inputs_from(1); }
  Tensors gradients(const Backward& backward) const override {
    const Tensor& gradient = backward.gradient();
    const Tensors indices = backward.inputs.subspan(1).copies();
    const Tensor base =
        uniform_base(backward.input_types[0].shape, 0, gradient.dtype(), gradient.device());
    return {scatter(base, *this, indices, gradient, Write::add)};
  }
};

struct ScatterParameters {
  Selection selection;
  Write write = Write::set;

  bool operator==(const ScatterParameters&) const = default;
};

// Inputs: base, values, indices... In place, the output is the base.
struct Scatter final : ValueOp<Scatter, ScatterParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return write == Write::set ? "scatter" : "scatter_add"; }
  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[0].shape(), inputs[0].dtype()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    const IndexingKernels& kernels = kernels_of<IndexingKernels>(backend);
    const Tensor& base = inputs[0];
    const Tensor& values = inputs[1];
    const Inputs indices = inputs.subspan(2);
    Tensor target = outputs[0];
    if (write == Write::add && is_floating(base.dtype()) && size_of(base.dtype()) == 2) {
      const Tensor sums = astype(base, DType::float32);
      kernels.scatter(selection, write, astype(values, DType::float32), indices, sums);
      return assign(target, sums);
    }
    if (!same_view(base, target)) assign(target, base);
    kernels.scatter(selection, write, may_overlap(values, target) ? copy(values) : values, indices,
                    target);
  }

  Kept keeps(Positions /*wanted*/) const override { return inputs_from(2); }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& gradient = backward.gradient();
    const Tensors indices = backward.inputs.subspan(2).copies();
    Tensors results(2);
    if (backward.wants(0)) {
      results[0] = write == Write::add
                       ? gradient
                       : scatter(gradient, selection, indices, zero_like(gradient), write);
    }
    if (backward.wants(1)) {
      results[1] = gather(gradient, selection, indices);
      if (write == Write::set) results[1] = where(winners(gradient, indices), results[1], 0);
    }
    return results;
  }

  // Whether each write is the last to its element: each writes its own number, and reads it back.
  Tensor winners(const Tensor& target, const Tensors& indices) const {
    const Tensor numbers = count_up(selection.shape, target.device());
    const Tensor base = uniform_base(target.shape(), 0, DType::int64, target.device());
    const Tensor last = scatter(base, selection, indices, numbers, write);
    return equal(gather(last, selection, indices), numbers);
  }
};

struct CountUpParameters {
  Shape shape;
  Device device;

  bool operator==(const CountUpParameters&) const = default;
};

struct CountUp final : ValueOp<CountUp, CountUpParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "arange"; }
  OutputTypes check(Inputs /*inputs*/) const override { return TensorType{shape, DType::int64}; }
  Device device_for(Inputs /*inputs*/) const override { return device; }
  void run(const Backend& backend, Inputs /*inputs*/, Outputs outputs) const override {
    kernels_of<IndexingKernels>(backend).count_up(outputs[0]);
  }
};

}  // namespace

Selection selection_along(std::string_view op, const Shape& shape, int rank, int axis,
                          IndexMode mode, int first) {
  Selection selection{.op = op, .shape = shape, .named_axes = {axis}, .mode = mode};
  for (int i = 0; i < rank; ++i) {
    selection.sources.push_back(i == axis ? Selection::by_index : first + i);
  }
  return selection;
}

Tensor gather(const Tensor& x, const Selection& selection, const Tensors& indices) {
  return dispatch(Gather(selection), with_indices({x}, selection, indices));
}

Tensor scatter(const Tensor& base, const Selection& selection, const Tensors& indices,
               const Tensor& values, Write write) {
  return dispatch(Scatter({selection, write}), with_indices({base, values}, selection, indices));
}

void scatter_into(const Tensor& target, const Selection& selection, const Tensors& indices,
                  const Tensor& values, Write write) {
  if (!target.storage()->writable() || may_overlap_itself(target)) {
    fail<ArgumentError>("{}: the target is read-only, or its elements overlap; write to a copy",
                        selection.op);
  }
  dispatch_into(Scatter({selection, write}), with_indices({target, values}, selection, indices),
                target);
}

Tensor count_up(const Shape& shape, Device device) {
  return dispatch(CountUp({shape, device}), Inputs());
}

Tensor uniform_base(const Shape& shape, Scalar value, DType dtype, Device device) {
  return broadcast_to(full({}, value, dtype, device), shape);
}

Tensor with_view_set(std::string_view op, const Tensor& base, const TakeView& take_view,
                     const Tensor& value) {
  Tensor result;
  {
    const NoGrad no_grad;
    result = copy(base);
    assign(take_view(result), value);
  }
  if (!tracks({base, value})) return result;
  const std::array<TensorReference, 2> inputs{base, value};
  attach_gradient(op, inputs, {&result, 1}, {}, [op, take_view](const Backward& backward) {
    const Tensor& gradient = backward.gradient();
    Tensors results(2);
    if (backward.wants(0)) {
      results[0] = with_view_set(op, gradient, take_view, zero_like(gradient));
    }
    if (backward.wants(1)) results[1] = partial_view(op, gradient, take_view);
    return results;
  });
  return result;
}

}  // namespace treadle
