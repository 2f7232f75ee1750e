#pragma once

// Matrices on the GPU, for tests that call its backend directly.

#include <algorithm>
#include <limits>
#include <vector>

#include "gpu/support.h"

namespace treadle::testing {

// Each row follows a `margin` of NaN, which spoils a result if it is read and is missed if it is
// written. A margin of 4 leaves rows aligned.
class StridedRows {
 public:
  static constexpr float blank = std::numeric_limits<float>::quiet_NaN();

  // With no values, it is all NaN.
  StridedRows(int64_t rows, int64_t columns, int64_t margin, const std::vector<float>& values = {})
      : rows_(rows), columns_(columns), margin_(margin) {
    std::vector<float> all(rows * stride(), blank);
    for (int64_t row = 0; row < rows && !values.empty(); ++row)
      std::copy_n(&values[row * columns], columns, &all[row * stride() + margin]);
    memory_ = on_gpu(from_values(all, {std::ssize(all)}));
  }

  OutputRows output() const {
    return {rows_ == 0 ? nullptr : memory_.data<float>() + margin_, rows_, columns_, stride()};
  }
  InputRows input() const { return {output().data, rows_, columns_, stride()}; }

  ::testing::AssertionResult holds(const std::vector<double>& values, double tolerance) const {
    std::vector<double> all(rows_ * stride(), blank);
    for (int64_t row = 0; row < rows_; ++row)
      std::copy_n(values.data() + row * columns_, columns_, all.data() + row * stride() + margin_);
    return is_close(memory_, all, tolerance) << ", in rows of " << stride();
  }

 private:
  int64_t stride() const { return margin_ + columns_; }

  int64_t rows_;
  int64_t columns_;
  int64_t margin_;
  Tensor memory_;
};

inline std::vector<float> gaussian_values(int64_t count, unsigned seed, float deviation = 1) {
  return to_vector<float>(gaussian({count}, seed, deviation));
}

}  // namespace treadle::testing
