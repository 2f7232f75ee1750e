#include "treadle/scans.h"

#include <algorithm>

#include "backends/sequence_kernels.h"
#include "ops/arrays/sequence_operand.h"
#include "ops/door.h"
#include "ops/selection.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

// A slice of that value, to join to `x` along the axis.
Tensor edge(const Tensor& x, int axis, Scalar value) {
  Shape shape = x.shape();
  shape[axis] = 1;
  return uniform_base(shape, value, x.dtype(), x.device());
}

// Moved one place along the axis, with `first` in front.
Tensor delayed(const Tensor& x, int axis, Scalar first) {
  return concat({edge(x, axis, first), slice(x, axis, 0, x.size(axis) - 1)}, axis);
}

Tensor scan(const Tensor& factors, const Tensor& terms, int axis);

struct ScanParameters {
  int axis = 0;
  bool has_factors = false;
  bool has_terms = false;

  bool operator==(const ScanParameters&) const = default;
};

// The recurrence of SequenceKernels::scan. Its gradient is the same recurrence run backward, with
// no division, so that a product's is right at zeros to any order.
struct Scan final : ValueOp<Scan, ScanParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "scan"; }
  OutputTypes check(Inputs inputs) const override {
    const Tensor& operand = inputs[has_factors ? 0 : 1];
    return TensorType{operand.shape(), operand.dtype()};
  }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<SequenceKernels>(backend).scan(inputs[0], inputs[1], axis, outputs[0]);
  }
  Kept keeps(Positions wanted) const override {
    return {.inputs = {has_factors ? 1U : 0U}, .outputs = {wanted.has(0) ? 1U : 0U}};
  }
  Tensors gradients(const Backward& backward) const override {
    if (backward.gradient().element_count() == 0) return {};
    const Tensor factors =
        has_factors ? delayed(flip(backward.inputs[0], axis), axis, 0) : Tensor();
    const Tensor totals = flip(scan(factors, flip(backward.gradient(), axis), axis), axis);
    Tensors results(2);
    if (backward.wants(0)) results[0] = totals * delayed(backward.outputs[0], axis, !has_terms);
    if (backward.wants(1)) results[1] = totals;
    return results;
  }
};

Tensor scan(const Tensor& factors, const Tensor& terms, int axis) {
  const auto prepared = [](const Tensor& x) { return x.defined() ? sequence_operand(x) : x; };
  return dispatch(Scan({axis, factors.defined(), terms.defined()}),
                  {prepared(factors), prepared(terms)});
}

Tensor cumulative(std::string_view op, const Tensor& x, const ScanOptions& options,
                  bool multiplies) {
  require_defined(x, op);
  if (!options.axis && x.rank() > 1) {
    fail<ArgumentError>("{}: shape {} needs an axis", op, x.shape());
  }
  const DType widened = is_unsigned(x.dtype()) ? DType::uint64 : DType::int64;
  const DType dtype = options.dtype.value_or(is_floating(x.dtype()) ? x.dtype() : widened);
  const Tensor operand = astype(atleast_nd(x, 1), dtype);
  const int axis = checked_axis(options.axis.value_or(0), operand.rank(), op);
  const Tensor totals =
      astype(multiplies ? scan(operand, {}, axis) : scan({}, operand, axis), dtype);
  return options.include_initial ? concat({edge(totals, axis, multiplies), totals}, axis) : totals;
}

}  // namespace

Tensor cumulative_sum(const Tensor& x, const ScanOptions& options) {
  return cumulative("cumulative_sum", x, options, false);
}

Tensor cumulative_prod(const Tensor& x, const ScanOptions& options) {
  return cumulative("cumulative_prod", x, options, true);
}

Tensor diff(const Tensor& x, const DiffOptions& options) {
  require_defined(x, "diff");
  const int axis = checked_axis(options.axis, x.rank(), "diff");
  if (options.n < 0) fail<ArgumentError>("diff: n can't be {}", options.n);
  Shape one_slice = x.shape();
  one_slice[axis] = 1;
  Tensors parts;
  for (const Tensor& part : {options.prepend, x, options.append}) {
    if (part.defined()) parts.push_back(part.rank() == 0 ? broadcast_to(part, one_slice) : part);
  }
  Tensor result = parts.size() > 1 || options.n == 0 ? concat(parts, axis) : x;
  for (int64_t left = std::min(options.n, result.size(axis)); left > 0; --left) {
    const int64_t size = result.size(axis);
    if (result.element_count() == 0) return slice(result, axis, left, size);
    const Tensor later = slice(result, axis, 1, size);
    const Tensor earlier = slice(result, axis, 0, size - 1);
    result = result.dtype() == DType::boolean ? not_equal(later, earlier) : later - earlier;
  }
  return result;
}

}  // namespace treadle
