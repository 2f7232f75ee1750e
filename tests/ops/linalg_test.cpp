// The kernels that walk batches of matrices, for the sanitizers. Python's table of ops has the
// rest.

#include "treadle/linalg.h"

#include <gtest/gtest.h>

#include <random>

#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::linalg {
namespace {

// Two matrices of small integers, laid out by columns and with every stride negative.
Tensor strided_batch(int64_t rows, int64_t columns) {
  std::mt19937 random(rows * 100 + columns);
  std::vector<double> values(2 * rows * columns);
  for (double& value : values) value = static_cast<double>(random() % 9) - 4;
  return flip(matrix_transpose(from_values(values, {2, columns, rows})));
}

Tensor plain_product(const Tensor& left, const Tensor& right) {
  return sum(expand_dims(left, -1) * expand_dims(right, -3), {.axes = -2});
}

bool close(const Tensor& actual, const Tensor& expected) {
  return actual.shape() == expected.shape() &&
         item(all(less(abs(actual - expected), 1e-9))).as<bool>();
}

TEST(Linalg, BatchedProductsMatchBroadcastSums) {
  for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
    for (const int64_t depth : {0, 1, 11}) {
      const Tensor left = astype(strided_batch(7, depth), dtype);
      const Tensor right = astype(strided_batch(depth, 18), dtype);
      for (const Tensor& other : {right, select(right, 0, 1), expand_dims(right, 1)}) {
        EXPECT_TRUE(close(matmul(left, other), plain_product(left, other)));
        EXPECT_TRUE(close(matmul(copy(left), other), plain_product(left, other)));
      }
    }
  }
}

TEST(Linalg, FactorsRebuildTheirMatrices) {
  for (const auto& [rows, columns] : {std::pair(11, 4), {4, 11}, {1, 1}, {3, 0}, {0, 3}}) {
    const Tensor x = strided_batch(rows, columns);
    const int count = std::min(rows, columns);
    for (const bool full : {false, true}) {
      const auto [q, r] = qr(x, full ? QrMode::complete : QrMode::reduced);
      EXPECT_TRUE(close(plain_product(q, r), x));
      const auto [u, s, vh] = svd(x, full);
      const Tensor scaled = slice(u, -1, 0, count) * expand_dims(s, -2);
      EXPECT_TRUE(close(plain_product(scaled, slice(vh, -2, 0, count)), x));
      EXPECT_TRUE(close(svdvals(x), s));
    }
    const Tensor gram = flip(plain_product(x, matrix_transpose(x)) + eye(rows));
    const Tensor lower = cholesky(gram);
    EXPECT_TRUE(close(plain_product(lower, matrix_transpose(lower)), gram));
    EXPECT_TRUE(close(plain_product(lower, solve_triangular(lower, x)), x));
    EXPECT_TRUE(close(plain_product(gram, solve(gram, x)), x));
    const auto [values, vectors] = eigh(gram);
    EXPECT_TRUE(close(plain_product(gram, vectors), vectors * expand_dims(values, -2)));
    EXPECT_TRUE(close(slogdet(gram).logabsdet, sum(log(values), {.axes = -1})));
  }
}

}  // namespace
}  // namespace treadle::linalg
