#pragma once

// The ops that run on LAPACK, which treadle/linalg.h is written with. Their operands are float32 or
// float64 matrices of one dtype, whose shapes the caller has checked.

#include <string_view>

#include "treadle/linalg.h"

namespace treadle::linalg {

// Whom an op's errors name. A matrix that is singular in a gradient rule is a GradientError.
struct Caller {
  std::string_view op;  // a literal
  bool in_gradient = false;

  bool operator==(const Caller&) const = default;
};

Tensor factor_cholesky(Caller caller, const Tensor& a);
Tensor solve_general(Caller caller, const Tensor& a, const Tensor& b);
Tensor solve_triangle(Caller caller, const Tensor& a, const Tensor& b, TriangularOptions options);
Tensor invert(Caller caller, const Tensor& a);
Tensor determinant(Caller caller, const Tensor& a);
Slogdet log_determinant(Caller caller, const Tensor& a);
Qr factor_qr(Caller caller, const Tensor& a, bool full);

// With `none`, the vectors are left undefined unless the values' gradient will need them.
enum class Vectors : uint8_t { none, reduced, full };
Eigh factor_eigh(Caller caller, const Tensor& a, Vectors vectors);
Svd factor_svd(Caller caller, const Tensor& a, Vectors vectors);

}  // namespace treadle::linalg
