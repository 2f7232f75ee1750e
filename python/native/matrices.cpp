// Products and linear algebra. treadle/array/linalg.py wraps those that give named tuples.

#include "arrays.h"
#include "treadle/error.h"
#include "treadle/linalg.h"

namespace treadle::python {
namespace {

using namespace linalg;

Tensor contract_with(const std::string& subscripts, const Tensor& left, const Tensor& right,
                     nb::handle combine, nb::handle reduce) {
  const auto result_of = [](const char* role, const nb::object& result) {
    if (const Tensor* tensor = tensor_in(result)) return *tensor;
    throw ArgumentError(std::string("contract: ") + role + " must return an Array, not " +
                        nb::inst_name(result).c_str());
  };
  return contract(
      subscripts, left, right,
      [&](const Tensor& a, const Tensor& b) {
        return result_of("combine", call(combine, nb::make_tuple(a, b)));
      },
      [&](const Tensor& x, const Axes& axes) {
        const nb::tuple values = nb::make_tuple(x, axes.list());
        const nb::tuple keywords = nb::make_tuple("axis");
        return result_of("reduce",
                         call(reduce, PySequence_Fast_ITEMS(values.ptr()), 1, keywords.ptr()));
      });
}

void bind_products(const nb::module_& module) {
  define(module, "matmul(x1, x2, /)",
         "Multiplies the matrices in the last two axes. The other axes broadcast.", matmul);
  define(module, "dot(x1, x2, /)",
         "NumPy's: sums over the last axis of x1 and the last but one of x2, or its only one.",
         dot);
  define(module, "outer(x1, x2, /)", "The outer product of two vectors.", outer);
  define(module, "vecdot(x1, x2, /, *, axis=-1)", "Dot products along an axis.", vecdot);
  define(module, "einsum(subscripts, /, *operands)", "Einstein's summation, as in 'ij,jk->ik'.",
         [](const std::string& subscripts, const Tensors& operands) {
           return einsum(subscripts, operands);
         });
  define(module, "contract(subscripts, x1, x2, /, *, combine, reduce)",
         "einsum, with combine(a, b) for the product and reduce(x, axis=axes) for the sum.",
         contract_with);
  define(module, "tensordot(x1, x2, axes)", "",
         [](const Tensor& left, const Tensor& right, int axes) {
           return tensordot(left, right, axes);
         });
  define(module, "tensordot_pairs(x1, x2, first_axes, second_axes)", "",
         [](const Tensor& left, const Tensor& right, const Shape& first, const Shape& second) {
           return tensordot(left, right, first, second);
         });
}

void bind_factorizations(const nb::module_& module) {
  define(module, "cholesky(x, /, *, upper=False)",
         "The lower triangle L for which L @ L.mT is x, or L.mT. Reads only that triangle of x.",
         cholesky);
  define(module, "eigvalsh(x, /)", "The ascending eigenvalues, from the lower triangle.", eigvalsh);
  define(module, "svdvals(x, /)", "The descending singular values.", svdvals);
  define(module, "det(x, /)", "The determinant.", det);
  define(module, "inv(x, /)", "The inverse.", inv);
  define(module, "solve(x1, x2, /)", "The x for which x1 @ x is x2.", solve);
  define(module, "solve_triangular(x1, x2, /, *, upper=False, unit_diagonal=False)",
         "solve, reading one triangle of x1.",
         [](const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
           return solve_triangular(a, b, {upper, unit_diagonal});
         });
  define(module, "pinv(x, /, *, rtol=None)",
         "The pseudoinverse. Singular values up to rtol times the largest count as zero.", pinv);
  define(module, "matrix_rank(x, /, *, rtol=None)",
         "How many singular values exceed rtol times the largest.", matrix_rank);
  define(module, "lstsq(x1, x2, /, *, rtol=None)",
         "The shortest x that brings x1 @ x nearest to x2.", lstsq);
  define(module, "eigh(x)", "", [](const Tensor& x) {
    const auto [values, vectors] = eigh(x);
    return Tensors{values, vectors};
  });
  define(module, "slogdet(x)", "", [](const Tensor& x) {
    const Slogdet parts = slogdet(x);
    return Tensors{parts.sign, parts.logabsdet};
  });
  define(module, "qr(x, complete)", "", [](const Tensor& x, bool complete) {
    const auto [q, r] = qr(x, complete ? QrMode::complete : QrMode::reduced);
    return Tensors{q, r};
  });
  define(module, "svd(x, full_matrices)", "", [](const Tensor& x, bool full_matrices) {
    const auto [u, s, vh] = svd(x, full_matrices);
    return Tensors{u, s, vh};
  });
}

}  // namespace

void bind_matrices(nb::module_ module) {
  bind_products(module);
  bind_factorizations(module);
  define(module, "matrix_power(x, n, /)", "A negative power is that of the inverse.", matrix_power);
  define(module, "cross(x1, x2, /, *, axis=-1)", "Cross products along an axis of size 3.", cross);
  define(
      module, "diagonal(x, /, *, offset=0)", "A view of a diagonal of each matrix.",
      [](const Tensor& x, int64_t offset) { return diagonal(x, offset); }, Gil::kept);
  define(module, "trace(x, /, *, offset=0, dtype=None)", "The sum of a diagonal of each matrix.",
         trace);
  define(module, "matrix_norm(x, ord, keepdims)", "", [](const Tensor& x, int ord, bool keepdims) {
    return matrix_norm(x, static_cast<MatrixNorm>(ord), keepdims);
  });
  define(module, "vector_norm(x, /, *, axis=None, keepdims=False, ord=2)",
         "ord may be any number, or infinite. 0 counts the elements that aren't zero.",
         [](const Tensor& x, const Axes& axes, bool keepdims, double ord) {
           return vector_norm(x, {axes, keepdims}, ord);
         });
}

}  // namespace treadle::python
