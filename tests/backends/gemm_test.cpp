#include "backends/cpu/gemm.h"

#include <array>
#include <limits>

#include "backends/gemm_check.h"
#include "backends/support.h"
#include "core/thread_pool.h"

namespace treadle::testing {
namespace {

enum class Layout : uint8_t { rows, columns, reversed_with_gaps };

template <class T>
struct RandomMatrix {
  std::vector<T> values;
  cpu::StridedMatrix<T> view;

  RandomMatrix(int64_t rows, int64_t columns, Layout layout, std::mt19937& random)
      : values(rows * columns * (layout == Layout::reversed_with_gaps ? 2 : 1)) {
    std::uniform_real_distribution<T> uniform(-1, 1);
    for (T& value : values) value = uniform(random);
    view = {values.data(), columns, 1};
    if (values.empty()) {
      view = {nullptr, 0, 0};
    } else if (layout == Layout::columns) {
      view = {values.data(), 1, rows};
    } else if (layout == Layout::reversed_with_gaps) {
      view = {&values.back(), -2 * columns, -2};
    }
  }

  double at(int64_t row, int64_t column) const {
    return view.data[row * view.row_stride + column * view.column_stride];
  }
};

// The bits of `variant` choose a bias, accumulation and a gap between the output's rows.
template <class T>
void check_product(std::array<int64_t, 3> sizes, Layout of_left, Layout of_right, int variant) {
  const auto [rows, depth, columns] = sizes;
  const int64_t stride = columns + (variant >> 2 & 1);
  std::mt19937 random(variant);
  const RandomMatrix<T> left(rows, depth, of_left, random);
  const RandomMatrix<T> right(depth, columns, of_right, random);
  const RandomMatrix<T> bias(1, columns, Layout::rows, random);
  const RandomMatrix<T> before(rows, stride, Layout::rows, random);
  cpu::Gemm<T> product{rows, depth, columns, left.view, right.view};
  product.output_stride = stride;
  product.bias = (variant & 1) != 0 ? bias.view.data : nullptr;
  product.accumulate = (variant & 2) != 0;
  const auto output_on = [&](int threads) {
    const ThreadLimit limit(threads);
    std::vector<T> output = before.values;
    product.output = output.data();
    threads == 1 ? cpu::gemm(product) : cpu::parallel_gemm(product);
    return output;
  };

  const std::vector<T> output = output_on(1);
  const double tolerance = std::numeric_limits<T>::epsilon() * static_cast<double>(depth + 4);
  for (int64_t index = 0; index < std::ssize(output); ++index) {
    const int64_t row = index / stride;
    const int64_t column = index % stride;
    double expected = product.accumulate || column == columns ? before.values[index] : 0;
    if (column < columns && product.bias != nullptr) expected += product.bias[column];
    for (int64_t step = 0; step < depth && column < columns; ++step) {
      expected += left.at(row, step) * right.at(step, column);
    }
    ASSERT_NEAR(output[index], expected, tolerance) << "row " << row << ", column " << column;
  }
  ASSERT_TRUE(output_on(3) == output) << "threads changed the bits";
  const cpu::PackedRight<T> packed(right.view, depth, columns);
  product.right = {};
  product.packed_right = &packed;
  ASSERT_TRUE(output_on(2) == output) << "packing ahead changed the bits";
}

TREADLE_ON_EACH_ISA(Gemm);

TEST_P(Gemm, MatchesPlainSumsWithTheSameBitsOnAnyThreads) {
  check_gemm();
}

}  // namespace

void check_gemm() {
  constexpr std::array<int64_t, 3> all_sizes[] = {
      {0, 3, 4},  {3, 4, 0},   {7, 0, 18},   {1, 1, 1},    {1, 19, 80}, {2, 9, 71},   {3, 8, 64},
      {4, 7, 17}, {5, 16, 15}, {70, 390, 1}, {55, 21, 67}, {13, 3, 33}, {7, 767, 150}};
  constexpr Layout layouts[] = {Layout::rows, Layout::columns, Layout::reversed_with_gaps};
  int variant = 0;
  for (const auto& sizes : all_sizes) {
    for (int pair = 0; pair < 9; ++pair, ++variant) {
      SCOPED_TRACE(::testing::PrintToString(sizes) + ", variant " + std::to_string(variant));
      check_product<float>(sizes, layouts[pair / 3], layouts[pair % 3], variant);
      check_product<double>(sizes, layouts[pair / 3], layouts[pair % 3], variant);
    }
  }
}

}  // namespace treadle::testing
