#include "treadle/linalg.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/linalg/factorizations.h"
#include "ops/products.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"

namespace treadle::linalg {
namespace {

void require_matrices(const Tensor& x, std::string_view op) {
  require_defined(x, op);
  if (x.rank() < 2) fail<ArgumentError>("{}: takes matrices, not the shape {}", op, x.shape());
}

void require_squares(const Tensor& x, std::string_view op) {
  require_matrices(x, op);
  if (x.size(-2) == x.size(-1)) return;
  fail<ArgumentError>("{}: takes square matrices, not the shape {}", op, x.shape());
}

// Converts operands to the dtype in which LAPACK works, and results back.
class Precision {
 public:
  explicit Precision(DType dtype) : result_(is_floating(dtype) ? dtype : DType::float32) {}
  explicit Precision(const Tensor& x) : Precision(x.dtype()) {}

  Tensor in(const Tensor& x) const { return astype(x, summing_type(result_)); }
  Tensor out(const Tensor& x) const { return astype(x, result_); }

 private:
  DType result_;
};

// `solver` takes and gives matrices.
Tensor solve_with(std::string_view op, const Tensor& a, const Tensor& b,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& solver) {
  require_defined(b, op);
  if (b.rank() == 0 || b.size(b.rank() == 1 ? 0 : -2) != a.size(-2)) {
    fail<ArgumentError>("{}: matrices of the shape {} need {} rows on the right, not the shape {}",
                        op, a.shape(), a.size(-2), b.shape());
  }
  broadcast_shapes(batch_of(a), batch_of(b), op);
  const Precision precision(result_type(a.dtype(), b.dtype()));
  const Tensor x = solver(precision.in(a), precision.in(b.rank() == 1 ? expand_dims(b, 1) : b));
  return precision.out(b.rank() == 1 ? squeeze(x, -1) : x);
}

// Which singular values `s` of `x` count as more than zero.
Tensor significant(std::string_view op, const Tensor& s, const Tensor& x,
                   std::optional<Operand> rtol) {
  const Tensor largest = slice(s, -1, 0, std::min<int64_t>(s.size(-1), 1));
  if (!rtol) {
    const double epsilon = s.dtype() == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
    rtol = epsilon * static_cast<double>(std::max(x.size(-2), x.size(-1)));
  }
  if (rtol->tensor() == nullptr) return greater(s, largest * *rtol);
  require_defined(*rtol->tensor(), op);
  broadcast_shapes(batch_of(x), rtol->tensor()->shape(), op);
  return greater(s, largest * expand_dims(*rtol->tensor(), -1));
}

// Of a tall matrix whose rank doesn't change. Unlike the rule of the singular vectors, it holds for
// repeated singular values too. No product here is larger than the matrix.
Tensors pseudoinverse_gradient(const Backward& backward) {
  const Tensor& a = backward.inputs[0];
  const Tensor& inverse = backward.outputs[0];
  const Tensor turned = matrix_transpose(inverse);
  const Tensor gradient = matrix_transpose(backward.gradient());
  const Tensor by_columns = matmul(gradient, matmul(inverse, turned));
  const Tensor by_rows = matmul(turned, matmul(inverse, gradient));
  return {by_columns - matmul(a, matmul(inverse, by_columns)) + by_rows -
          matmul(by_rows, matmul(inverse, a)) -
          matmul(turned, matmul(backward.gradient(), turned))};
}

Tensor pseudoinverse(std::string_view op, const Tensor& a, std::optional<Operand> rtol) {
  if (a.size(-2) < a.size(-1))
    return matrix_transpose(pseudoinverse(op, matrix_transpose(a), rtol));
  Tensor inverse;
  {
    const NoGrad no_grad;
    const auto [u, s, vh] = factor_svd({op}, a, Vectors::reduced);
    const Tensor scales = where(significant(op, s, a, rtol), reciprocal(s), 0);
    inverse = matmul(matrix_transpose(vh) * expand_dims(scales, -2), matrix_transpose(u));
  }
  if (tracks({a})) {
    attach_gradient(op, {&a, 1}, {&inverse, 1}, {{Positions::every}, {Positions::every}},
                    pseudoinverse_gradient);
  }
  return inverse;
}

// Of magnitudes, so the largest of none is zero.
Tensor largest_of(const Tensor& magnitudes, const ReduceOptions& options) {
  return magnitudes.element_count() == 0 ? sum(magnitudes, options) : max(magnitudes, options);
}

Tensor norm_of(const Tensor& x, const ReduceOptions& options, double ord) {
  if (std::isinf(ord)) return ord > 0 ? largest_of(abs(x), options) : min(abs(x), options);
  if (ord == 0) return sum(not_equal(x, 0), options, x.dtype());
  if (ord == 1) return sum(abs(x), options);
  const Tensor total = sum(ord == 2 ? square(x) : pow(abs(x), ord), options);
  const auto root = [&](const Tensor& y) { return ord == 2 ? sqrt(y) : pow(y, 1 / ord); };
  return ord < 0 ? root(total) : zero_at_zero(total, root);
}

Tensor norm_of(const Tensor& x, MatrixNorm ord) {
  using enum MatrixNorm;
  if (ord == frobenius) return norm_of(x, {.axes = {-2, -1}}, 2);
  const bool by_columns = ord == max_column_sum || ord == min_column_sum;
  const bool by_rows = ord == max_row_sum || ord == min_row_sum;
  const Tensor parts = by_columns || by_rows ? sum(abs(x), {.axes = by_rows ? -1 : -2})
                                             : factor_svd({"matrix_norm"}, x, Vectors::none).s;
  if (ord == nuclear) return sum(parts, {.axes = -1});
  const bool most = ord == max_column_sum || ord == max_row_sum || ord == max_singular_value;
  return most ? largest_of(parts, {.axes = -1}) : min(parts, {.axes = -1});
}

}  // namespace

Tensor cholesky(const Tensor& x, bool upper) {
  require_squares(x, "cholesky");
  if (upper) return matrix_transpose(cholesky(matrix_transpose(x)));
  const Precision precision(x);
  return precision.out(factor_cholesky({"cholesky"}, precision.in(x)));
}

Eigh eigh(const Tensor& x) {
  require_squares(x, "eigh");
  const Precision precision(x);
  const auto [values, vectors] = factor_eigh({"eigh"}, precision.in(x), Vectors::reduced);
  return {precision.out(values), precision.out(vectors)};
}

Tensor eigvalsh(const Tensor& x) {
  require_squares(x, "eigvalsh");
  const Precision precision(x);
  return precision.out(factor_eigh({"eigvalsh"}, precision.in(x), Vectors::none).eigenvalues);
}

Qr qr(const Tensor& x, QrMode mode) {
  require_matrices(x, "qr");
  const Precision precision(x);
  const auto [q, r] = factor_qr({"qr"}, precision.in(x), mode == QrMode::complete);
  return {precision.out(q), precision.out(r)};
}

Svd svd(const Tensor& x, bool full_matrices) {
  require_matrices(x, "svd");
  const Precision precision(x);
  const auto [u, s, vh] =
      factor_svd({"svd"}, precision.in(x), full_matrices ? Vectors::full : Vectors::reduced);
  return {precision.out(u), precision.out(s), precision.out(vh)};
}

Tensor svdvals(const Tensor& x) {
  require_matrices(x, "svdvals");
  const Precision precision(x);
  return precision.out(factor_svd({"svdvals"}, precision.in(x), Vectors::none).s);
}

Tensor det(const Tensor& x) {
  require_squares(x, "det");
  const Precision precision(x);
  return precision.out(determinant({"det"}, precision.in(x)));
}

Slogdet slogdet(const Tensor& x) {
  require_squares(x, "slogdet");
  const Precision precision(x);
  const Slogdet parts = log_determinant({"slogdet"}, precision.in(x));
  return {precision.out(parts.sign), precision.out(parts.logabsdet)};
}

Tensor inv(const Tensor& x) {
  require_squares(x, "inv");
  const Precision precision(x);
  return precision.out(invert({"inv"}, precision.in(x)));
}

Tensor solve(const Tensor& a, const Tensor& b) {
  require_squares(a, "solve");
  return solve_with("solve", a, b, [](const Tensor& left, const Tensor& right) {
    return solve_general({"solve"}, left, right);
  });
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  require_squares(a, "solve_triangular");
  return solve_with("solve_triangular", a, b, [&](const Tensor& left, const Tensor& right) {
    return solve_triangle({"solve_triangular"}, left, right, options);
  });
}

Tensor pinv(const Tensor& x, std::optional<Operand> rtol) {
  require_matrices(x, "pinv");
  const Precision precision(x);
  return precision.out(pseudoinverse("pinv", precision.in(x), rtol));
}

Tensor matrix_rank(const Tensor& x, std::optional<Operand> rtol) {
  require_matrices(x, "matrix_rank");
  const NoGrad no_grad;
  const Tensor s = factor_svd({"matrix_rank"}, Precision(x).in(x), Vectors::none).s;
  return count_nonzero(significant("matrix_rank", s, x, rtol), {.axes = -1});
}

Tensor lstsq(const Tensor& a, const Tensor& b, std::optional<Operand> rtol) {
  require_matrices(a, "lstsq");
  return solve_with("lstsq", a, b, [&](const Tensor& left, const Tensor& right) {
    return matmul(pseudoinverse("lstsq", left, rtol), right);
  });
}

Tensor matrix_power(const Tensor& x, int64_t n) {
  require_squares(x, "matrix_power");
  const DType dtype = product_type(x, x, "matrix_power");
  if (n == 0) return copy(broadcast_to(eye(x.size(-1), {}, 0, dtype, x.device()), x.shape()));
  if (n == 1) return copy(x);
  const Precision precision(x);
  Tensor power = n < 0 ? invert({"matrix_power"}, precision.in(x)) : astype(x, summing_type(dtype));
  Tensor result;
  for (uint64_t left = n < 0 ? 0 - static_cast<uint64_t>(n) : n; left > 0; left /= 2) {
    if (left % 2 == 1) result = result.defined() ? matmul(result, power) : power;
    if (left > 1) power = matmul(power, power);
  }
  return n < 0 ? precision.out(result) : astype(result, dtype);
}

Tensor cross(const Tensor& left, const Tensor& right, int axis) {
  const DType dtype = product_type(left, right, "cross");
  const auto vectors = [&](const Tensor& x) {
    const int along = checked_axis(axis, x.rank(), "cross");
    if (x.size(along) != 3) {
      fail<ArgumentError>("cross: axis {} of {} must have the size 3", axis, x.shape());
    }
    return moveaxis(astype(x, summing_type(dtype)), along, -1);
  };
  const Tensor a = vectors(left);
  const Tensor b = vectors(right);
  broadcast_shapes(a.shape(), b.shape(), "cross");
  const auto component = [&](int first, int second) {
    return select(a, -1, first) * select(b, -1, second) -
           select(a, -1, second) * select(b, -1, first);
  };
  return astype(stack({component(1, 2), component(2, 0), component(0, 1)}, axis), dtype);
}

Tensor trace(const Tensor& x, int64_t offset, std::optional<DType> dtype) {
  require_matrices(x, "trace");
  return sum(diagonal(x, offset), {.axes = -1}, dtype);
}

Tensor matrix_norm(const Tensor& x, MatrixNorm ord, bool keepdims) {
  require_matrices(x, "matrix_norm");
  const Precision precision(x);
  const Tensor norm = precision.out(norm_of(precision.in(x), ord));
  return keepdims ? expand_dims(norm, {-2, -1}) : norm;
}

Tensor vector_norm(const Tensor& x, const ReduceOptions& options, double ord) {
  require_defined(x, "vector_norm");
  checked_axes(options.axes, x.rank(), "vector_norm");
  if (std::isnan(ord)) fail<ArgumentError>("vector_norm: ord must be a number, not NaN");
  const Precision precision(x);
  return precision.out(norm_of(precision.in(x), options, ord));
}

}  // namespace treadle::linalg
