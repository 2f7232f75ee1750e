#include "ops/linalg/factorizations.h"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/linalg_kernels.h"
#include "core/transfer.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/products.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::linalg {
namespace {

Tensor transposed(const Tensor& x) {
  return matrix_transpose(x);
}

// Vectors along the last axis, placed to scale a matrix's columns or its rows.
Tensor as_row(const Tensor& x) {
  return expand_dims(x, -2);
}
Tensor as_column(const Tensor& x) {
  return expand_dims(x, -1);
}

// Square, of the size of the last axis.
Tensor diagonal_mask(const Tensor& x) {
  return eye(x.size(-1), {}, 0, DType::boolean, x.device());
}

Shape with_axes(Shape batch, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) batch.push_back(size);
  return batch;
}

// The gradient of the lower triangle that was read in place of a symmetric matrix.
Tensor folded_down(const Tensor& gradient) {
  return tril(gradient) + tril(transposed(gradient), -1);
}

struct Obstacle {
  std::string_view op;
  std::string_view reason;
  bool operator==(const Obstacle&) const = default;
};

// Gives false, or throws if its input is true. As an op, it checks at each replay of a plan.
struct RefuseGradient final : ValueOp<RefuseGradient, Obstacle> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return op; }
  OutputTypes check(Inputs /*inputs*/) const override { return TensorType{{}, DType::boolean}; }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    if (item(inputs[0]).as<bool>()) refuse<GradientError>("{}", reason);
    zero_memory({outputs[0].data(), outputs[0].device()}, sizeof(bool));
  }
};

// `value`, unless an element of `found` is true.
Tensor unless(const Tensor& found, Obstacle obstacle, const Tensor& value) {
  return where(dispatch(RefuseGradient(obstacle), {any(found)}), 0, value);
}

// Which columns have a gradient other than zero.
Tensor used_columns(const Tensor& gradient) {
  return any(not_equal(gradient, 0), {.axes = -2});
}

// The gradient of the first `count` columns of an orthogonal matrix, whose others are arbitrary.
Tensor leading_columns(const Tensor& gradient, int64_t count, std::string_view op) {
  if (gradient.size(-1) == count) return gradient;
  return unless(
      not_equal(slice(gradient, -1, count, gradient.size(-1)), 0),
      {op, "the extra vectors of a full factorization have no gradient; use the reduced one"},
      slice(gradient, -1, 0, count));
}

// 1 / x, but 0 for 0.
Tensor inverse_or_zero(const Tensor& x) {
  const Tensor zero = equal(x, 0);
  return where(zero, 0, reciprocal(where(zero, 1, x)));
}

// 1 / (values[j] - values[i]), with zeros on the diagonal. Vectors that share a value are
// arbitrary, so none of those may be `used`.
Tensor inverse_gaps(const Tensor& values, const Tensor& used, Obstacle obstacle) {
  const Tensor gaps = as_row(values) - as_column(values);
  const Tensor ties = logical_and(equal(gaps, 0), logical_not(diagonal_mask(values)));
  return inverse_or_zero(unless(logical_and(ties, as_row(used)), obstacle, gaps));
}

struct Settings {
  Caller caller;
  LinalgTask task;
  Vectors vectors = Vectors::reduced;
  bool operator==(const Settings&) const = default;
};

class Factorize final : public ValueOp<Factorize, Settings> {
 public:
  using ValueOp::ValueOp;
  std::string_view name() const override { return caller.op; }

  OutputTypes check(Inputs inputs) const override {
    OutputTypes types;
    const Shape batch = batch_of(inputs[0]);
    require_small(inputs[0].size(-2), inputs[0].size(-1));
    for (const Shape& sizes : output_sizes(inputs)) {
      if (sizes.rank() == 2) require_small(sizes[0], sizes[1]);
      Shape shape = batch;
      for (const int64_t size : sizes) shape.push_back(size);
      types.push_back({shape, inputs[0].dtype()});
    }
    return types;
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    run_on_host(inputs, outputs,
                [&](Inputs matrices, Outputs factors) { factorize(matrices, factors); });
  }

  void factorize(Inputs inputs, Outputs outputs) const {
    const auto failure = LinalgKernels::on_cpu().run(task, inputs, outputs);
    if (!failure) return;
    constexpr std::array faults{"", "holds NaN or infinity", "is singular",
                                "is not positive definite", "did not converge"};
    const char* fault = faults[static_cast<size_t>(failure->fault)];
    Shape place = batch_of(inputs[0]);
    int64_t rest = failure->index;
    for (int axis = place.rank() - 1; axis >= 0; --axis) {
      const int64_t size = place[axis];
      place[axis] = rest % size;
      rest /= size;
    }
    const std::string matrix =
        place.rank() == 0 ? "the matrix" : fmt::format("matrix {} of the batch", place);
    if (caller.in_gradient) refuse<GradientError>("there is no gradient, as {} {}", matrix, fault);
    refuse<NumericError>("{} {}", matrix, fault);
  }

  Kept keeps(Positions wanted) const override {
    using enum Factorization;
    if (task.kind == det || task.kind == slogdet) return {.inputs = {Positions::every}};
    if (task.kind != solve && task.kind != solve_triangular) return {.outputs = {Positions::every}};
    return {.inputs = {Positions::bit(0)}, .outputs = {wanted.has(0) ? Positions::every : 0}};
  }

  Tensors gradients(const Backward& backward) const override {
    switch (task.kind) {
      case Factorization::cholesky:
        return {cholesky_gradient(backward.outputs[0], backward.gradient())};
      case Factorization::det:
        return {as_column(as_column(backward.gradient())) * cofactors(backward.inputs[0])};
      case Factorization::slogdet:
        return {as_column(as_column(backward.gradients[1])) *
                transposed(invert(in_rule(), backward.inputs[0]))};
      case Factorization::eigh:
        return {eigh_gradient(backward)};
      case Factorization::qr:
        return {qr_gradient(backward)};
      case Factorization::svd:
        return {svd_gradient(backward)};
      default:
        return solve_gradients(backward);
    }
  }

 private:
  static Tensor cofactors(const Tensor& a);

  Caller in_rule() const { return {caller.op, true}; }

  void require_small(int64_t rows, int64_t columns) const {
    constexpr int64_t side = LinalgKernels::max_side;
    constexpr int64_t elements = LinalgKernels::max_elements;
    if (std::max(rows, columns) <= side && rows * columns <= elements) return;
    refuse<UnsupportedError>(
        "a matrix of {} by {} is beyond the limits of {} elements, and {} rows or columns", rows,
        columns, elements, side);
  }

  std::vector<Shape> output_sizes(Inputs inputs) const {
    const int64_t m = inputs[0].size(-2);
    const int64_t n = inputs[0].size(-1);
    const int64_t k = std::min(m, n);
    const bool full = vectors == Vectors::full;
    if (vectors == Vectors::none) return {Shape{k}};
    switch (task.kind) {
      case Factorization::det:
        return {Shape()};
      case Factorization::slogdet:
        return {Shape(), Shape()};
      case Factorization::eigh:
        return {Shape{n}, Shape{n, n}};
      case Factorization::qr:
        return {Shape{m, full ? m : k}, Shape{full ? m : k, n}};
      case Factorization::svd:
        return {Shape{k}, Shape{m, full ? m : k}, Shape{full ? n : k, n}};
      default:
        return {Shape{n, inputs.back().size(-1)}};
    }
  }

  Tensors solve_gradients(const Backward& backward) const {
    const Tensor a = transposed(backward.inputs[0]);
    const bool general = task.kind == Factorization::solve;
    const Tensor of_b = general ? solve_general(in_rule(), a, backward.gradient())
                                : solve_triangle(in_rule(), a, backward.gradient(),
                                                 {!task.upper, task.unit_diagonal});
    if (!backward.wants(0)) return {Tensor(), of_b};
    const Tensor of_a = -matmul(of_b, transposed(backward.outputs[0]));
    if (general) return {of_a, of_b};
    const int64_t skipped = task.unit_diagonal ? 1 : 0;
    return {task.upper ? triu(of_a, skipped) : tril(of_a, -skipped), of_b};
  }

  // L⁻ᵀ Φ(Lᵀ G) L⁻¹, where Φ keeps the lower triangle and halves its diagonal.
  Tensor cholesky_gradient(const Tensor& l, const Tensor& gradient) const {
    const Tensor upper = transposed(l);
    const Tensor inner = tril(matmul(upper, gradient));
    const Tensor halved = where(diagonal_mask(l), inner * 0.5, inner);
    const Tensor half_solved = solve_triangle(in_rule(), upper, halved, {.upper = true});
    return folded_down(solve_triangle(in_rule(), upper, transposed(half_solved), {.upper = true}));
  }

  Tensor eigh_gradient(const Backward& backward) const {
    const Tensor& v = backward.outputs[1];
    const Tensor& of_v = backward.gradients[1];
    const Tensor gaps =
        inverse_gaps(backward.outputs[0], used_columns(of_v),
                     {name(), "eigenvectors of a repeated eigenvalue have no gradient"});
    const Tensor inner = matmul(transposed(v), of_v) * gaps + diag_embed(backward.gradients[0]);
    return folded_down(matmul(matmul(v, inner), transposed(v)));
  }

  // For a square r: (of_q + q M) r⁻ᵀ, where M mirrors the lower triangle of r of_rᵀ - of_qᵀ q.
  Tensor tall_qr_gradient(const Tensor& q, const Tensor& r, const Tensor& of_q,
                          const Tensor& of_r) const {
    const Tensor inner = matmul(r, transposed(of_r)) - matmul(transposed(of_q), q);
    const Tensor sum = of_q + matmul(q, tril(inner) + transposed(tril(inner, -1)));
    return transposed(solve_triangle(in_rule(), r, transposed(sum), {.upper = true}));
  }

  Tensor qr_gradient(const Backward& backward) const {
    const int64_t n = backward.outputs[1].size(-1);
    const int64_t k = std::min(backward.outputs[0].size(-2), n);
    const Tensor q = slice(backward.outputs[0], -1, 0, k);
    const Tensor r = slice(backward.outputs[1], -2, 0, k);
    const Tensor of_q = leading_columns(backward.gradients[0], k, name());
    const Tensor of_r = slice(backward.gradients[1], -2, 0, k);
    if (n == k) return tall_qr_gradient(q, r, of_q, of_r);
    // The columns after the first square are q times the rest of r, and have no say in q.
    const Tensor of_rest = slice(of_r, -1, k, n);
    const Tensor through_rest = matmul(q, matmul(slice(r, -1, k, n), transposed(of_rest)));
    const Tensor of_square =
        tall_qr_gradient(q, slice(r, -1, 0, k), of_q + through_rest, slice(of_r, -1, 0, k));
    return concat({of_square, matmul(q, of_rest)}, -1);
  }

  Tensor svd_gradient(const Backward& backward) const {
    const Tensor& s = backward.outputs[0];
    const int64_t k = s.size(-1);
    const Tensor u = slice(backward.outputs[1], -1, 0, k);
    const Tensor v = slice(transposed(backward.outputs[2]), -1, 0, k);
    const Tensor of_u = leading_columns(backward.gradients[1], k, name());
    const Tensor of_v = leading_columns(transposed(backward.gradients[2]), k, name());
    const Tensor used = logical_or(used_columns(of_u), used_columns(of_v));
    const Obstacle obstacle{name(),
                            "vectors of a repeated or zero singular value have no gradient"};

    // How the vectors turn within their own span.
    const Tensor along_u = matmul(transposed(u), of_u);
    const Tensor along_v = matmul(transposed(v), of_v);
    const Tensor turn_u = along_u - transposed(along_u);
    const Tensor turn_v = along_v - transposed(along_v);
    const Tensor inner = (turn_u + turn_v) * inverse_gaps(s, used, obstacle) +
                         (turn_u - turn_v) * inverse_or_zero(as_row(s) + as_column(s));
    const Tensor within = matmul(u, inner * 0.5 + diag_embed(backward.gradients[0]));
    if (u.size(-2) == v.size(-2)) return matmul(within, transposed(v));

    // The longer vectors can also leave it.
    const Tensor scale =
        as_row(inverse_or_zero(unless(logical_and(equal(s, 0), used), obstacle, s)));
    if (u.size(-2) > k) return matmul(within + (of_u - matmul(u, along_u)) * scale, transposed(v));
    return matmul(within, transposed(v)) +
           matmul(u, transposed((of_v - matmul(v, along_v)) * scale));
  }
};

// The gradient of the determinant, which singular matrices have too.
struct Cofactors final : ValueOp<Cofactors> {
  static constexpr Caller caller{"det", true};

  std::string_view name() const override { return caller.op; }
  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[0].shape(), inputs[0].dtype()};
  }

  // det(a) a⁻ᵀ is accurate even for a nearly singular matrix, unless a factor leaves the range.
  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const NoGrad no_grad;
    const Tensor a = astype(stop_gradient(inputs[0]), DType::float64);
    const Tensor scale = as_column(as_column(determinant(caller, a)));
    const Tensor regular = greater_equal(abs(scale), std::numeric_limits<double>::min());
    const Tensor stand_in = where(regular, a, diagonal_mask(a));
    Tensor result = scale * transposed(invert(caller, stand_in));
    const Tensor sound = logical_and(regular, isfinite(result));
    if (!item(all(sound)).as<bool>()) result = where(sound, result, from_singular_values(a));
    assign(Tensor(outputs[0]), result);
  }

  // ±u diag(the product of the other singular values) vh.
  static Tensor from_singular_values(const Tensor& a) {
    const auto [u, s, vh] = factor_svd(caller, a, Vectors::reduced);
    const Tensor others = prod(where(diagonal_mask(s), 1, as_row(s)), {.axes = -1});
    const Tensor orientation = sign(determinant(caller, matmul(u, vh)));
    return matmul(u * as_row(others * as_column(orientation)), vh);
  }

  // Second derivatives commute, so this is the derivative in the gradient's direction. A row of
  // cofactors is linear in each other row of the matrix: replace those in turn, and add up.
  Tensors gradients(const Backward& backward) const override {
    const Tensor replaced = as_column(diagonal_mask(backward.inputs[0]));
    const Tensor variants =
        where(replaced, expand_dims(backward.gradient(), -3), expand_dims(backward.inputs[0], -3));
    return {sum(where(replaced, 0, dispatch(*this, {variants})), {.axes = -3})};
  }
};

Tensor Factorize::cofactors(const Tensor& a) {
  return dispatch(Cofactors(), {a});
}

Tensor solve_for(const Settings& settings, const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b), settings.caller.op);
  const auto spread = [&](const Tensor& x) {
    return broadcast_to(x, with_axes(batch, {x.size(-2), x.size(-1)}));
  };
  // A lone matrix is factorized once, for the columns of the whole batch.
  if (a.rank() == 2 && b.rank() > 2) {
    const Tensor rows_first = moveaxis(b, -2, 0);
    const Tensor columns = reshape(rows_first, {b.size(-2), count_of(batch) * b.size(-1)});
    if (columns.size(1) <= LinalgKernels::max_side &&
        columns.element_count() <= LinalgKernels::max_elements) {
      return moveaxis(reshape(solve_for(settings, a, columns), rows_first.shape()), 0, -2);
    }
  }
  return dispatch(Factorize(settings), {spread(a), spread(b)});
}

// Of eigh or svd.
Tensors values_and_vectors(Settings settings, const Tensor& a) {
  if (settings.vectors == Vectors::none && tracks({a})) settings.vectors = Vectors::reduced;
  Tensors outputs = dispatch_many(Factorize(settings), {a});
  outputs.resize(3);
  return outputs;
}

}  // namespace

Tensor factor_cholesky(Caller caller, const Tensor& a) {
  return dispatch(Factorize({caller, {Factorization::cholesky}}), {a});
}

Tensor solve_general(Caller caller, const Tensor& a, const Tensor& b) {
  return solve_for({caller, {Factorization::solve}}, a, b);
}

Tensor solve_triangle(Caller caller, const Tensor& a, const Tensor& b, TriangularOptions options) {
  const LinalgTask task{Factorization::solve_triangular, options.upper, options.unit_diagonal};
  return solve_for({caller, task}, a, b);
}

Tensor invert(Caller caller, const Tensor& a) {
  return solve_general(caller, a, eye(a.size(-1), {}, 0, a.dtype(), a.device()));
}

Tensor determinant(Caller caller, const Tensor& a) {
  return dispatch(Factorize({caller, {Factorization::det}}), {a});
}

Slogdet log_determinant(Caller caller, const Tensor& a) {
  const Tensors outputs = dispatch_many(Factorize({caller, {Factorization::slogdet}}), {a});
  return {stop_gradient(outputs[0]), outputs[1]};
}

Qr factor_qr(Caller caller, const Tensor& a, bool full) {
  const Factorize op({caller, {Factorization::qr}, full ? Vectors::full : Vectors::reduced});
  const Tensors outputs = dispatch_many(op, {a});
  return {outputs[0], outputs[1]};
}

Eigh factor_eigh(Caller caller, const Tensor& a, Vectors vectors) {
  const Tensors outputs = values_and_vectors({caller, {Factorization::eigh}, vectors}, a);
  return {outputs[0], outputs[1]};
}

Svd factor_svd(Caller caller, const Tensor& a, Vectors vectors) {
  const Tensors outputs = values_and_vectors({caller, {Factorization::svd}, vectors}, a);
  return {outputs[1], outputs[0], outputs[2]};
}

}  // namespace treadle::linalg
