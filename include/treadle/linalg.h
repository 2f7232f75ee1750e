#pragma once

// Linear algebra on the matrices in a tensor's last two axes. The other axes are a batch, and
// broadcast between operands.
//
// Factorizations run on LAPACK, which the first of them loads: an UnsupportedError says so if it is
// missing. They turn integers into float32, and compute 16-bit floats in float32. A matrix that
// holds NaN or infinity, or can't be factorized, is a NumericError that gives its place in the
// batch. Gradients are of any order, and a GradientError says where there is none.

#include <optional>

#include "treadle/manipulation.h"
#include "treadle/products.h"
#include "treadle/reductions.h"
#include "treadle/tensor.h"
#include "treadle/views.h"

#pragma GCC visibility push(default)
namespace treadle::linalg {

using treadle::diagonal;
using treadle::matmul;
using treadle::matrix_transpose;
using treadle::outer;
using treadle::tensordot;
using treadle::vecdot;

// The lower triangle L for which L Lᵀ = x, or its transpose. Reads only that triangle of `x`.
Tensor cholesky(const Tensor& x, bool upper = false);

struct Eigh {
  Tensor eigenvalues;   // ascending
  Tensor eigenvectors;  // in columns
};
// Of a symmetric matrix, of which only the lower triangle is read.
Eigh eigh(const Tensor& x);
Tensor eigvalsh(const Tensor& x);

enum class QrMode : uint8_t { reduced, complete };
struct Qr {
  Tensor q;
  Tensor r;
};
Qr qr(const Tensor& x, QrMode mode = QrMode::reduced);

struct Svd {
  Tensor u;
  Tensor s;  // descending
  Tensor vh;
};
Svd svd(const Tensor& x, bool full_matrices = true);
Tensor svdvals(const Tensor& x);

Tensor det(const Tensor& x);
struct Slogdet {
  Tensor sign;
  Tensor logabsdet;
};
Slogdet slogdet(const Tensor& x);

Tensor inv(const Tensor& x);
// The x for which a x = b. `b` is a vector if it has one axis, and otherwise matrices.
Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  bool upper = false;          // which triangle of `a` is read
  bool unit_diagonal = false;  // takes the diagonal for ones
};
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

// These three take singular values up to `rtol` times the largest for zero. It broadcasts over the
// batch, and by default is the dtype's epsilon times the matrix's larger size.
Tensor pinv(const Tensor& x, std::optional<Operand> rtol = {});
Tensor matrix_rank(const Tensor& x, std::optional<Operand> rtol = {});
// The shortest x that brings a x nearest to b.
Tensor lstsq(const Tensor& a, const Tensor& b, std::optional<Operand> rtol = {});

// A negative power is that of the inverse.
Tensor matrix_power(const Tensor& x, int64_t n);
// Along an axis of size 3.
Tensor cross(const Tensor& left, const Tensor& right, int axis = -1);
// A positive `offset` is above the main diagonal.
Tensor trace(const Tensor& x, int64_t offset = 0, std::optional<DType> dtype = {});

// The array API's "fro", "nuc", and ±1, ±2 and ±infinity.
enum class MatrixNorm : uint8_t {
  frobenius,
  nuclear,
  max_column_sum,
  min_column_sum,
  max_singular_value,
  min_singular_value,
  max_row_sum,
  min_row_sum,
};
Tensor matrix_norm(const Tensor& x, MatrixNorm ord = MatrixNorm::frobenius, bool keepdims = false);
// `ord` may be any number, or infinite. 0 counts the elements that aren't zero.
Tensor vector_norm(const Tensor& x, const ReduceOptions& options = {}, double ord = 2);

}  // namespace treadle::linalg
#pragma GCC visibility pop
