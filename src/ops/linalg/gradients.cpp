#include "ops/linalg/gradients.h"

#include <algorithm>
#include <limits>

#include "core/transfer.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/linalg/factorizations.h"
#include "ops/products.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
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
  return zero_at_zero(x, [](const Tensor& safe) { return reciprocal(safe); });
}

// 1 / (values[j] - values[i]), with zeros on the diagonal. Vectors that share a value are
// arbitrary, so none of those may be `used`.
Tensor inverse_gaps(const Tensor& values, const Tensor& used, Obstacle obstacle) {
  const Tensor gaps = as_row(values) - as_column(values);
  const Tensor ties = logical_and(equal(gaps, 0), logical_not(diagonal_mask(values)));
  return inverse_or_zero(unless(logical_and(ties, as_row(used)), obstacle, gaps));
}

Tensors solve_gradients(Caller caller, const LinalgTask& task, const Backward& backward) {
  const Tensor a = transposed(backward.inputs[0]);
  const bool general = task.kind == Factorization::solve;
  const Tensor of_b =
      general ? solve_general(caller, a, backward.gradient())
              : solve_triangle(caller, a, backward.gradient(), {!task.upper, task.unit_diagonal});
  if (!backward.wants(0)) return {Tensor(), of_b};
  const Tensor of_a = -matmul(of_b, transposed(backward.outputs[0]));
  if (general) return {of_a, of_b};
  const int64_t skipped = task.unit_diagonal ? 1 : 0;
  return {task.upper ? triu(of_a, skipped) : tril(of_a, -skipped), of_b};
}

// L⁻ᵀ Φ(Lᵀ G) L⁻¹, where Φ keeps the lower triangle and halves its diagonal.
Tensor cholesky_gradient(Caller caller, const Tensor& l, const Tensor& gradient) {
  const Tensor upper = transposed(l);
  const Tensor inner = tril(matmul(upper, gradient));
  const Tensor halved = where(diagonal_mask(l), inner * 0.5, inner);
  const Tensor half_solved = solve_triangle(caller, upper, halved, {.upper = true});
  return folded_down(solve_triangle(caller, upper, transposed(half_solved), {.upper = true}));
}

Tensor eigh_gradient(Caller caller, const Backward& backward) {
  const Tensor& v = backward.outputs[1];
  const Tensor& of_v = backward.gradients[1];
  const Tensor gaps =
      inverse_gaps(backward.outputs[0], used_columns(of_v),
                   {caller.op, "eigenvectors of a repeated eigenvalue have no gradient"});
  const Tensor inner = matmul(transposed(v), of_v) * gaps + diag_embed(backward.gradients[0]);
  return folded_down(matmul(matmul(v, inner), transposed(v)));
}

// For a square r: (of_q + q M) r⁻ᵀ, where M mirrors the lower triangle of r of_rᵀ - of_qᵀ q.
Tensor tall_qr_gradient(Caller caller, const Tensor& q, const Tensor& r, const Tensor& of_q,
                        const Tensor& of_r) {
  const Tensor inner = matmul(r, transposed(of_r)) - matmul(transposed(of_q), q);
  const Tensor sum = of_q + matmul(q, tril(inner) + transposed(tril(inner, -1)));
  return transposed(solve_triangle(caller, r, transposed(sum), {.upper = true}));
}

Tensor qr_gradient(Caller caller, const Backward& backward) {
  const int64_t n = backward.outputs[1].size(-1);
  const int64_t k = std::min(backward.outputs[0].size(-2), n);
  const Tensor q = slice(backward.outputs[0], -1, 0, k);
  const Tensor r = slice(backward.outputs[1], -2, 0, k);
  const Tensor of_q = leading_columns(backward.gradients[0], k, caller.op);
  const Tensor of_r = slice(backward.gradients[1], -2, 0, k);
  if (n == k) return tall_qr_gradient(caller, q, r, of_q, of_r);
  // The columns after the first square are q times the rest of r, and have no say in q.
  const Tensor of_rest = slice(of_r, -1, k, n);
  const Tensor through_rest = matmul(q, matmul(slice(r, -1, k, n), transposed(of_rest)));
  const Tensor of_square =
      tall_qr_gradient(caller, q, slice(r, -1, 0, k), of_q + through_rest, slice(of_r, -1, 0, k));
  return concat({of_square, matmul(q, of_rest)}, -1);
}

Tensor svd_gradient(Caller caller, const Backward& backward) {
  const Tensor& s = backward.outputs[0];
  const int64_t k = s.size(-1);
  const Tensor u = slice(backward.outputs[1], -1, 0, k);
  const Tensor v = slice(transposed(backward.outputs[2]), -1, 0, k);
  const Tensor of_u = leading_columns(backward.gradients[1], k, caller.op);
  const Tensor of_v = leading_columns(transposed(backward.gradients[2]), k, caller.op);
  const Tensor used = logical_or(used_columns(of_u), used_columns(of_v));
  const Obstacle obstacle{caller.op,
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
  const Tensor scale = as_row(inverse_or_zero(unless(logical_and(equal(s, 0), used), obstacle, s)));
  if (u.size(-2) > k) return matmul(within + (of_u - matmul(u, along_u)) * scale, transposed(v));
  return matmul(within, transposed(v)) + matmul(u, transposed((of_v - matmul(v, along_v)) * scale));
}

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

}  // namespace

Kept kept_for_gradients(const LinalgTask& task, Positions wanted) {
  using enum Factorization;
  if (task.kind == det || task.kind == slogdet) return {.inputs = {Positions::every}};
  if (task.kind != solve && task.kind != solve_triangular) return {.outputs = {Positions::every}};
  return {.inputs = {Positions::bit(0)}, .outputs = {wanted.has(0) ? Positions::every : 0}};
}

Tensors factorization_gradients(std::string_view op, const LinalgTask& task,
                                const Backward& backward) {
  const Caller caller{op, /*in_gradient=*/true};
  switch (task.kind) {
    case Factorization::cholesky:
      return {cholesky_gradient(caller, backward.outputs[0], backward.gradient())};
    case Factorization::det:
      return {as_column(as_column(backward.gradient())) *
              dispatch(Cofactors(), {backward.inputs[0]})};
    case Factorization::slogdet:
      return {as_column(as_column(backward.gradients[1])) *
              transposed(invert(caller, backward.inputs[0]))};
    case Factorization::eigh:
      return {eigh_gradient(caller, backward)};
    case Factorization::qr:
      return {qr_gradient(caller, backward)};
    case Factorization::svd:
      return {svd_gradient(caller, backward)};
    default:
      return solve_gradients(caller, task, backward);
  }
}

}  // namespace treadle::linalg
