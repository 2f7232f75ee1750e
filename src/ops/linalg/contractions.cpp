// Sums of products over labelled axes, lowered to matmul two operands at a time.

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "ops/checks.h"
#include "ops/linalg/einsum_labels.h"
#include "ops/products.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"

namespace treadle {
namespace {

using LabelSet = uint64_t;

LabelSet set_of(const Labels& labels) {
  LabelSet set = 0;
  for (const int label : labels) set |= LabelSet{1} << label;
  return set;
}

bool has(LabelSet set, int label) {
  return (set >> label & 1) != 0;
}

Labels those_in(LabelSet set, Labels labels) {
  std::erase_if(labels, [&](int label) { return !has(set, label); });
  return labels;
}

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A tensor with a different label on each axis.
struct Term {
  Tensor tensor;
  Labels labels;

  int axis_of(int label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }

  // 1 for each label that it lacks.
  Shape sizes_of(const Labels& wanted) const {
    Shape sizes;
    for (const int label : wanted) {
      sizes.push_back(axis_of(label) < tensor.rank() ? tensor.size(axis_of(label)) : 1);
    }
    return sizes;
  }

  // `order` has all its labels.
  Tensor arranged(const Labels& order, const Shape& shape) const {
    Shape axes;
    for (const int label : those_in(set_of(labels), order)) axes.push_back(axis_of(label));
    return reshape(permute_dims(tensor, axes), shape);
  }
  Tensor arranged(const Labels& order) const { return arranged(order, sizes_of(order)); }
};

// Takes diagonals, and drops the axes of size 1, which then broadcast by their absence.
Term term_of(const Tensor& operand, const Labels& labels) {
  Term term{squeeze(operand), {}};
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.size(axis) != 1) term.labels.push_back(labels[axis]);
  }
  for (int axis = 1; axis < term.tensor.rank();) {
    const int label = term.labels[axis];
    const int first = term.axis_of(label);
    if (first == axis) {
      ++axis;
      continue;
    }
    term.tensor = diagonal(term.tensor, 0, first, axis);
    term.labels.erase(term.labels.begin() + axis);
    term.labels.erase(term.labels.begin() + first);
    term.labels.push_back(label);
    axis = 1;
  }
  return term;
}

Term summed(const Term& term, LabelSet kept) {
  Shape axes;
  for (const int label : those_in(~kept, term.labels)) axes.push_back(term.axis_of(label));
  if (axes.rank() == 0) return term;
  return {sum(term.tensor, {.axes = Axes(axes)}, term.tensor.dtype()), those_in(kept, term.labels)};
}

// Sums over the shared labels that aren't kept. The result has the other shared ones, then the
// left's own, then the right's.
Term multiplied(const Term& left, const Term& right, LabelSet kept) {
  const LabelSet shared = set_of(left.labels) & set_of(right.labels);
  const Labels batch = those_in(shared & kept, left.labels);
  const Labels depth = those_in(shared & ~kept, left.labels);
  const Labels rows = those_in(~shared, left.labels);
  const Labels columns = those_in(~shared, right.labels);
  const Labels result = joined(joined(batch, rows), columns);
  if (depth.empty() || (rows.empty() && columns.empty())) {
    const Labels all = joined(result, depth);
    return summed({left.arranged(all) * right.arranged(all), all}, set_of(result));
  }
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape shape = term.sizes_of(batch);
    shape.push_back(count_of(term.sizes_of(down)));
    shape.push_back(count_of(term.sizes_of(across)));
    return term.arranged(joined(joined(batch, down), across), shape);
  };
  Shape shape = left.sizes_of(joined(batch, rows));
  for (const int64_t size : right.sizes_of(columns)) shape.push_back(size);
  return {reshape(matmul(matrices(left, rows, depth), matrices(right, depth, columns)), shape),
          result};
}

// The labels that the output, or a term but these two, still needs.
LabelSet needed_without(const std::vector<Term>& terms, size_t first, size_t second,
                        LabelSet output) {
  for (size_t index = 0; index < terms.size(); ++index) {
    if (index != first && index != second) output |= set_of(terms[index].labels);
  }
  return output;
}

// Among the pairs that share a label, the one whose product frees the most memory.
std::pair<size_t, size_t> best_pair(const std::vector<Term>& terms, const Subscripts& parsed) {
  const auto elements = [&](LabelSet set) {
    double count = 1;
    for (int label = 0; label < label_count; ++label) {
      if (has(set, label)) count *= static_cast<double>(parsed.sizes[label]);
    }
    return count;
  };
  std::pair<size_t, size_t> best{0, 1};
  std::tuple<bool, double, double> least_cost;
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const LabelSet left = set_of(terms[first].labels);
      const LabelSet right = set_of(terms[second].labels);
      const LabelSet kept = needed_without(terms, first, second, set_of(parsed.output));
      const std::tuple cost((left & right) == 0,
                            elements((left | right) & kept) - elements(left) - elements(right),
                            elements(left | right));
      if (second > 1 && cost >= least_cost) continue;
      least_cost = cost;
      best = {first, second};
    }
  }
  return best;
}

Tensor paired_product(std::string_view op, const Tensor& left, const Tensor& right,
                      const Shape& left_axes, const Shape& right_axes) {
  const DType dtype = product_type(left, right, op);
  if (left_axes.rank() != right_axes.rank()) {
    fail<ArgumentError>("{}: cannot pair the axes {} with {}", op, left_axes, right_axes);
  }
  checked_axes(Axes(left_axes), left.rank(), op);
  checked_axes(Axes(right_axes), right.rank(), op);
  Term first{astype(left, summing_type(dtype)), {}};
  Term second{astype(right, summing_type(dtype)), {}};
  for (int axis = 0; axis < left.rank(); ++axis) first.labels.push_back(axis);
  for (int axis = 0; axis < right.rank(); ++axis) second.labels.push_back(left.rank() + axis);
  for (int pair = 0; pair < left_axes.rank(); ++pair) {
    const int from = checked_axis(left_axes[pair], left.rank(), op);
    const int to = checked_axis(right_axes[pair], right.rank(), op);
    if (left.size(from) != right.size(to)) {
      fail<ArgumentError>("{}: axis {} of {} and axis {} of {} differ in size", op, from,
                          left.shape(), to, right.shape());
    }
    second.labels[to] = from;
  }
  if (left.rank() + right.rank() - 2 * left_axes.rank() > Shape::max_rank) {
    fail<ArgumentError>("{}: the product of {} and {} would have more than {} axes", op,
                        left.shape(), right.shape(), Shape::max_rank);
  }
  return astype(multiplied(first, second, 0).tensor, dtype);
}

}  // namespace

Tensor dot(const Tensor& left, const Tensor& right) {
  if (left.rank() == 0 || right.rank() == 0) return paired_product("dot", left, right, {}, {});
  return paired_product("dot", left, right, {-1}, {right.rank() == 1 ? 0 : -2});
}

Tensor tensordot(const Tensor& left, const Tensor& right, int axes) {
  if (axes < 0 || axes > std::min(left.rank(), right.rank())) {
    fail<ArgumentError>("tensordot: cannot sum over {} axes of {} and {}", axes, left.shape(),
                        right.shape());
  }
  Shape left_axes;
  Shape right_axes;
  for (int axis = 0; axis < axes; ++axis) {
    left_axes.push_back(axis - axes);
    right_axes.push_back(axis);
  }
  return tensordot(left, right, left_axes, right_axes);
}

Tensor tensordot(const Tensor& left, const Tensor& right, const Shape& left_axes,
                 const Shape& right_axes) {
  return paired_product("tensordot", left, right, left_axes, right_axes);
}

Tensor vecdot(const Tensor& left, const Tensor& right, int axis) {
  const DType dtype = product_type(left, right, "vecdot");
  const DType wide = summing_type(dtype);
  const auto vectors = [&](const Tensor& x) {
    return moveaxis(astype(x, wide), checked_axis(axis, x.rank(), "vecdot"), -1);
  };
  const Tensor first = vectors(left);
  const Tensor second = vectors(right);
  if (first.size(-1) != second.size(-1)) {
    fail<ArgumentError>("vecdot: {} and {} differ in size along axis {}", left.shape(),
                        right.shape(), axis);
  }
  broadcast_shapes(first.shape(), second.shape(), "vecdot");
  return astype(sum(first * second, {.axes = -1}, wide), dtype);
}

Tensor einsum(std::string_view subscripts, const Tensors& operands) {
  const Subscripts parsed = parse_subscripts(subscripts, operands, "einsum");
  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) dtype = result_type(dtype, operand.dtype());
  if (dtype == DType::boolean) fail<DTypeError>("einsum: takes numbers, not bool");

  std::vector<Term> terms;
  for (const Tensor& operand : operands) {
    terms.push_back(term_of(astype(operand, summing_type(dtype)), parsed.operands[terms.size()]));
  }
  const LabelSet output = set_of(parsed.output);
  for (size_t index = 0; index < terms.size(); ++index) {
    terms[index] = summed(terms[index], needed_without(terms, index, index, output));
  }
  while (terms.size() > 1) {
    const auto [first, second] = best_pair(terms, parsed);
    const LabelSet kept = needed_without(terms, first, second, output);
    terms[first] = multiplied(terms[first], terms[second], kept);
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
  }
  return astype(terms[0].arranged(parsed.output), dtype);
}

Tensor contract(std::string_view subscripts, const Tensor& left, const Tensor& right,
                const std::function<Tensor(const Tensor&, const Tensor&)>& combine,
                const std::function<Tensor(const Tensor&, const Axes&)>& reduce) {
  const Subscripts parsed = parse_subscripts(subscripts, {left, right}, "contract");
  Labels order = parsed.output;
  Shape reduced;
  for (const int label : joined(parsed.operands[0], parsed.operands[1])) {
    if (has(set_of(order), label)) continue;
    reduced.push_back(std::ssize(order));
    order.push_back(label);
  }
  const Tensor combined = combine(term_of(left, parsed.operands[0]).arranged(order),
                                  term_of(right, parsed.operands[1]).arranged(order));
  return reduced.rank() == 0 ? combined : reduce(combined, Axes(reduced));
}

}  // namespace treadle
