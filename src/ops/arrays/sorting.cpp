#include "treadle/sorting.h"

#include "backends/backends.h"
#include "backends/sequence_kernels.h"
#include "ops/arrays/sequence_operand.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle {
namespace {

struct OrderParameters {
  int64_t wanted = 0;
  bool descending = false;

  bool operator==(const OrderParameters&) const = default;
};

struct Order final : ValueOp<Order, OrderParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "argsort"; }
  OutputTypes check(Inputs inputs) const override {
    Shape shape = inputs[0].shape();
    shape[shape.rank() - 1] = wanted;
    return TensorType{shape, DType::int64};
  }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<SequenceKernels>(backend).order(inputs[0], descending, outputs[0]);
  }
};

struct ExtremeParameters {
  bool largest = false;
  bool skip_nan = false;

  bool operator==(const ExtremeParameters&) const = default;
};

struct Extreme final : ValueOp<Extreme, ExtremeParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override {
    if (skip_nan) return largest ? "nanargmax" : "nanargmin";
    return largest ? "argmax" : "argmin";
  }
  OutputTypes check(Inputs inputs) const override {
    const Shape& shape = inputs[0].shape();
    return TensorType{Shape(std::span(shape.begin(), shape.end() - 1)), DType::int64};
  }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    if (!kernels_of<SequenceKernels>(backend).find_extremes(inputs[0], largest, skip_nan,
                                                            outputs[0])) {
      refuse("a slice holds nothing but NaN");
    }
  }
};

struct SearchParameters {
  Side side = Side::left;

  bool operator==(const SearchParameters&) const = default;
};

struct SearchSorted final : ValueOp<SearchSorted, SearchParameters> {
  using ValueOp::ValueOp;

  std::string_view name() const override { return "searchsorted"; }
  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[1].shape(), DType::int64};
  }
  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<SequenceKernels>(backend).search(inputs[0], inputs[1], side, outputs[0]);
  }
};

Tensor rows_along(const Tensor& x, int axis) {
  return sequence_operand(moveaxis(stop_gradient(x), axis, -1));
}

// By default, of the whole axis.
Tensor order(std::string_view op, const Tensor& x, const SortOptions& options,
             std::optional<int64_t> wanted = {}) {
  require_defined(x, op);
  const int axis = checked_axis(options.axis, x.rank(), op);
  const int64_t count = wanted.value_or(x.size(axis));
  if (count < 0 || count > x.size(axis)) {
    fail<ArgumentError>("{}: k is {}, but axis {} has size {}", op, count, axis, x.size(axis));
  }
  return moveaxis(dispatch(Order({count, options.descending}), {rows_along(x, axis)}), -1, axis);
}

Tensor find_extreme(const Extreme& op, const Tensor& x, const ArgOptions& options) {
  require_defined(x, op.name());
  const int axis = options.axis ? checked_axis(*options.axis, x.rank(), op.name()) : 0;
  const Tensor rows = rows_along(options.axis ? x : flatten(stop_gradient(x)), axis);
  if (rows.size(-1) == 0) {
    fail<ArgumentError>("{}: shape {} has an empty axis to search", op.name(), x.shape());
  }
  Tensor positions = dispatch(op, {rows});
  if (!options.keepdims) return positions;
  return options.axis ? expand_dims(positions, axis) : atleast_nd(positions, x.rank());
}

bool holds_integers(const Operand& operand) {
  return operand.tensor() != nullptr && is_integer(operand.tensor()->dtype());
}

// Both sides of a comparison, as the kernels take them. An integer needn't fit the other's dtype,
// and meets a float in float64, as it does in `less`.
std::pair<Tensor, Tensor> comparable(std::string_view op, const Operand& left,
                                     const Operand& right) {
  DType dtype = result_type(left, right);
  if (!is_floating(dtype)) {
    dtype = sequence_dtype(dtype);
  } else if (holds_integers(left) || holds_integers(right)) {
    dtype = DType::float64;
  }
  const auto prepared = [&](const Operand& operand, const Tensor* other) {
    if (operand.tensor() == nullptr) {
      return sequence_operand(
          full({}, operand.scalar(), dtype, other == nullptr ? Device() : other->device()));
    }
    require_defined(*operand.tensor(), op);
    return sequence_operand(astype(stop_gradient(*operand.tensor()), dtype));
  };
  return {prepared(left, right.tensor()), prepared(right, left.tensor())};
}

// Whether each element of a sorted order differs from the one before it.
template <class T>
void mark_starts(const Tensor& values, std::span<const int64_t> ordered,
                 std::vector<bool>& starts) {
  const T* elements = values.data<T>();
  for (size_t i = 1; i < ordered.size(); ++i) {
    starts[i] = elements[ordered[i]] != elements[ordered[i - 1]];
  }
}

// The sizes depend on values, so this computes at once, on the host, even inside a Lazy scope.
Unique find_unique(std::string_view op, const Tensor& x) {
  require_defined(x, op);
  require_values(x, op);
  const int64_t count = x.element_count();
  const Tensor values = readable(x, sequence_dtype(x.dtype())).as_strided({count}, {1});
  const Tensor positions = Tensor::empty({count}, DType::int64);
  kernels_of<SequenceKernels>(backend_for({})).order(values, false, positions);
  const std::span<const int64_t> ordered(positions.data<int64_t>(), count);

  std::vector<bool> starts(count, true);
  const auto mark = values.dtype() == DType::float32   ? mark_starts<float>
                    : values.dtype() == DType::float64 ? mark_starts<double>
                                                       : mark_starts<uint64_t>;
  mark(values, ordered, starts);
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(count);
  for (int64_t i = 0; i < count; ++i) {
    if (starts[i]) {
      firsts.push_back(ordered[i]);
      counts.push_back(0);
    }
    ++counts.back();
    inverse[ordered[i]] = std::ssize(firsts) - 1;
  }
  const Tensor indices = from_values(firsts, {std::ssize(firsts)}, x.device());
  return {take(x, indices, {}, unchecked_indices), indices,
          from_values(inverse, x.shape(), x.device()),
          from_values(counts, indices.shape(), x.device())};
}

}  // namespace

Tensor sort(const Tensor& x, const SortOptions& options) {
  return take_along_axis(x, order("sort", x, options), options.axis, unchecked_indices);
}

Tensor argsort(const Tensor& x, const SortOptions& options) {
  return order("argsort", x, options);
}

TopK top_k(const Tensor& x, int64_t k, const TopKOptions& options) {
  const Tensor indices = order("top_k", x, {options.axis, options.largest}, k);
  return {take_along_axis(x, indices, options.axis, unchecked_indices), indices};
}

Tensor argmax(const Tensor& x, const ArgOptions& options) {
  return find_extreme(Extreme({.largest = true}), x, options);
}

Tensor argmin(const Tensor& x, const ArgOptions& options) {
  return find_extreme(Extreme({.largest = false}), x, options);
}

Tensor nanargmax(const Tensor& x, const ArgOptions& options) {
  return find_extreme(Extreme({.largest = true, .skip_nan = true}), x, options);
}

Tensor nanargmin(const Tensor& x, const ArgOptions& options) {
  return find_extreme(Extreme({.largest = false, .skip_nan = true}), x, options);
}

Tensor searchsorted(const Tensor& sorted, Operand values, Side side, const Tensor& sorter) {
  constexpr std::string_view op = "searchsorted";
  auto [list, sought] = comparable(op, sorted, values);
  if (list.rank() != 1) fail<ArgumentError>("{}: needs a vector, not {}", op, describe(sorted));
  if (sorter.defined()) {
    if (sorter.shape() != list.shape()) {
      fail<ArgumentError>("{}: the sorter has shape {}, not {}", op, sorter.shape(), list.shape());
    }
    list = gather(list, selection_along(op, list.shape(), 1, 0, IndexMode::raise), {sorter});
  }
  return dispatch(SearchSorted({side}), {list, sought});
}

Tensor isin(Operand elements, Operand candidates, bool invert) {
  const auto [sought, unsorted] = comparable("isin", elements, candidates);
  require_same_device(sought, unsorted, "isin");
  if (unsorted.element_count() == 0)
    return full(sought.shape(), invert, DType::boolean, sought.device());
  const Tensor list = sort(flatten(unsorted));
  const Tensor nearest = take(list, searchsorted(list, sought), 0, IndexMode::clip);
  return invert ? not_equal(nearest, sought) : equal(nearest, sought);
}

Unique unique_all(const Tensor& x) {
  return find_unique("unique_all", x);
}

Tensor unique_values(const Tensor& x) {
  return find_unique("unique_values", x).values;
}

}  // namespace treadle
