#pragma once

#include <cstdint>
#include <optional>

#include "core/op.h"

namespace treadle {

// What is done to each matrix `a` of the first input. The outputs' shapes choose between reduced
// and full factors.
enum class Factorization : uint8_t {
  cholesky,          // → l, from the lower triangle
  solve,             // b → x
  solve_triangular,  // b → x
  det,               // → det
  slogdet,           // → sign, logarithm
  eigh,              // → values and, if there is a second output, vectors; from the lower triangle
  qr,                // → q, r
  svd,               // → s and, if there are more outputs, u and vh
};

struct LinalgTask {
  Factorization kind = Factorization::solve;
  // For solve_triangular.
  bool upper = false;
  bool unit_diagonal = false;

  bool operator==(const LinalgTask&) const = default;
};

enum class MatrixFault : uint8_t { none, not_finite, singular, not_positive_definite, diverged };

struct LinalgFailure {
  int64_t index;  // in the batch, in row-major order
  MatrixFault fault;
};

class LinalgKernels {
 public:
  // Of any matrix, in or out. These keep LAPACK's workspaces within its 32-bit sizes.
  static constexpr int64_t max_elements = int64_t{1} << 28;
  static constexpr int64_t max_side = int64_t{1} << 24;

  static const LinalgKernels& on_cpu();
  virtual ~LinalgKernels() = default;

  // All are float32, or all float64, with one batch shape. Inputs have any strides, and outputs are
  // contiguous. Returns the first matrix that fails, if any does.
  virtual std::optional<LinalgFailure> run(const LinalgTask& task, Inputs inputs,
                                           Outputs outputs) const = 0;
};

}  // namespace treadle
