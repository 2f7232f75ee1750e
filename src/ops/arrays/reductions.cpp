#include "treadle/reductions.h"

#include <limits>
#include <utility>

#include "backends/program_kernels.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "treadle/autograd.h"

namespace treadle {
namespace {

// A tensor's axes, split into the reduced ones and the rest.
struct Split {
  uint32_t reduced = 0;
  Shape with_ones;  // its shape, with size 1 on the reduced axes
  Shape result;
  int64_t count = 1;  // of the elements behind each result

  Split() = default;
  Split(std::string_view name, const Tensor& x, const ReduceOptions& options)
      : reduced(checked_axes(options.axes, x.rank(), name)), with_ones(x.shape()) {
    require_defined(x, name);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (has(axis)) count *= std::exchange(with_ones[axis], 1);
      if (!has(axis) || options.keepdims) result.push_back(with_ones[axis]);
    }
  }

  bool has(int axis) const { return (reduced >> axis & 1) != 0; }
  bool operator==(const Split&) const = default;
};

struct ReduceParameters {
  std::string_view called;
  Reduction reduction = Reduction::sum;
  Split split;
  DType dtype = DType::float32;

  bool operator==(const ReduceParameters&) const = default;
};

struct Reduce final : ValueOp<Reduce, ReduceParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return called; }
  OutputTypes check(Inputs /*inputs*/) const override { return TensorType{split.result, dtype}; }

  bool lower(Inputs inputs, Outputs /*outputs*/, Program& program) const override {
    int value = program.code.push_back({Opcode::load, inputs[0].dtype()});
    if (inputs[0].dtype() != dtype) value = program.code.push_back({Opcode::cast, dtype});
    program.results.push_back(value);
    program.shape = inputs[0].shape();
    program.reduction = reduction;
    program.reduced_axes = split.reduced;
    return true;
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    Program program;
    lower(inputs, outputs, program);
    kernels_of<ProgramKernels>(backend).run(program, inputs, outputs);
  }

  Kept keeps(Positions /*wanted*/) const override {
    return reduction == Reduction::sum ? Kept() : Kept{{1}, {1}};
  }

  // A product that needs a gradient doesn't come here.
  Tensors gradients(const Backward& backward) const override {
    const Tensor gradient = reshape(backward.gradient(), split.with_ones);
    if (reduction == Reduction::sum) return {broadcast_to(gradient, backward.input_types[0].shape)};
    const Tensor& x = backward.inputs[0];
    const Tensor chosen =
        logical_or(equal(x, reshape(backward.outputs[0], split.with_ones)), isnan(x));
    const Tensor wide = astype(gradient, result_type(gradient.dtype(), DType::float32));
    return {where(chosen, wide / sum_to(chosen, split.with_ones), 0)};
  }
};

Tensor reduce(std::string_view name, Reduction reduction, const Tensor& x, const Split& split,
              DType dtype) {
  return dispatch(Reduce({name, reduction, split, dtype}), Inputs(&x, 1));
}

DType accumulator(std::string_view name, const Tensor& x, std::optional<DType> chosen) {
  if (chosen == DType::boolean) fail<DTypeError>("{}: cannot accumulate in bool", name);
  if (chosen || is_floating(x.dtype())) return chosen.value_or(x.dtype());
  return is_unsigned(x.dtype()) ? DType::uint64 : DType::int64;
}

Tensor extreme(std::string_view name, Reduction reduction, const Tensor& x,
               const ReduceOptions& options) {
  const Split split(name, x, options);
  if (split.count == 0) {
    fail<ArgumentError>("{}: a reduced axis of shape {} is empty", name, x.shape());
  }
  return reduce(name, reduction, x, split, x.dtype());
}

// Halving with `multiply` has the right gradients of every order, at zeros too.
Tensor product_by_halves(Tensor x, const Split& split) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    Tensors odd_ones;
    for (int64_t size = x.size(axis); split.has(axis) && size > 1; size /= 2) {
      if (size % 2 == 1) odd_ones.push_back(slice(x, axis, size - 1, size));
      x = slice(x, axis, 0, size / 2) * slice(x, axis, size / 2, size / 2 * 2);
    }
    for (const Tensor& factor : odd_ones) x = x * factor;
  }
  return copy(reshape(x, split.result));
}

// Statistics are worked out in this, which doesn't round an integer of 32 bits, and returned in the
// other.
DType working_dtype(const Tensor& x) {
  const bool wide = x.dtype() != DType::float32 && size_of(x.dtype()) >= 4;
  return wide ? DType::float64 : DType::float32;
}

DType real_dtype(const Tensor& x) {
  return is_floating(x.dtype()) ? x.dtype() : DType::float32;
}

Tensor variance(std::string_view name, const Tensor& x, const ReduceOptions& options,
                double correction) {
  const Split split(name, x, options);
  const Tensor wide = astype(x, working_dtype(x));
  const double divisor = static_cast<double>(split.count) - correction;
  return sum(square(wide - mean(wide, {options.axes, true})), options) /
         (divisor > 0 ? divisor : std::numeric_limits<double>::quiet_NaN());
}

}  // namespace

Tensor sum(const Tensor& x, const ReduceOptions& options, std::optional<DType> dtype) {
  return reduce("sum", Reduction::sum, x, Split("sum", x, options), accumulator("sum", x, dtype));
}

Tensor prod(const Tensor& x, const ReduceOptions& options, std::optional<DType> dtype) {
  const Split split("prod", x, options);
  const DType result = accumulator("prod", x, dtype);
  if (!tracks({x}) || !is_floating(result)) {
    return reduce("prod", Reduction::product, x, split, result);
  }
  if (split.count == 0) return sum(x, options, result) + 1;
  const Tensor factors = astype(x, result);
  return astype(product_by_halves(astype(factors, working_dtype(factors)), split), result);
}

Tensor nansum(const Tensor& x, const ReduceOptions& options) {
  const Split split("nansum", x, options);
  return reduce("nansum", Reduction::sum, where(isnan(x), false, x), split,
                accumulator("nansum", x, {}));
}

Tensor min(const Tensor& x, const ReduceOptions& options) {
  return extreme("min", Reduction::minimum, x, options);
}

Tensor max(const Tensor& x, const ReduceOptions& options) {
  return extreme("max", Reduction::maximum, x, options);
}

Tensor all(const Tensor& x, const ReduceOptions& options) {
  return reduce("all", Reduction::minimum, x, Split("all", x, options), DType::boolean);
}

Tensor any(const Tensor& x, const ReduceOptions& options) {
  return reduce("any", Reduction::maximum, x, Split("any", x, options), DType::boolean);
}

Tensor count_nonzero(const Tensor& x, const ReduceOptions& options) {
  const Split split("count_nonzero", x, options);
  return reduce("count_nonzero", Reduction::sum, astype(x, DType::boolean), split, DType::int64);
}

Tensor mean(const Tensor& x, const ReduceOptions& options) {
  const Split split("mean", x, options);
  return astype(reduce("mean", Reduction::sum, x, split, working_dtype(x)) / split.count,
                real_dtype(x));
}

Tensor var(const Tensor& x, const ReduceOptions& options, double correction) {
  return astype(variance("var", x, options, correction), real_dtype(x));
}

Tensor stddev(const Tensor& x, const ReduceOptions& options, double correction) {
  const Tensor squared = variance("std", x, options, correction);
  if (!tracks({x})) return astype(sqrt(squared), real_dtype(x));
  // Where all elements are equal the gradient is 0, as that of `abs` is at 0.
  return astype(zero_at_zero(squared, [](const Tensor& safe) { return sqrt(safe); }),
                real_dtype(x));
}

Tensor logsumexp(const Tensor& x, const ReduceOptions& options) {
  const Split split("logsumexp", x, options);
  const Tensor wide = astype(x, working_dtype(x));
  if (split.count == 0) return astype(log(sum(wide, options)), real_dtype(x));
  const Tensor largest = max(stop_gradient(wide), {options.axes, true});
  const Tensor shift = where(isfinite(largest), largest, 0);
  return astype(log(sum(exp(wide - shift), options)) + reshape(shift, split.result), real_dtype(x));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.rank() - shape.rank();
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.shape()[axis]) axes.push_back(axis);
  }
  return reshape(sum(x, {Axes(axes)}), shape);
}

}  // namespace treadle
