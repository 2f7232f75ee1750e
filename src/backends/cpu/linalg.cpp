// Each matrix of a batch is copied into column-major order and factorized by LAPACK, on one thread.
// LAPACK prints when an argument is invalid, and may not end on NaN, so it is given neither.

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <vector>

#include "backends/cpu/lapack.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/matrix_batch.h"
#include "backends/linalg_kernels.h"
#include "core/thread_pool.h"

namespace treadle {
namespace cpu {
namespace {

// OpenBLAS has buffers for only so many callers at once.
constexpr int max_lapack_threads = 32;

template <class T>
struct Matrix {
  int rows;
  int columns;
  std::vector<T> values;

  Matrix(int64_t height, int64_t width)
      : rows(static_cast<int>(height)),
        columns(static_cast<int>(width)),
        values(std::max<int64_t>(height * width, 1)) {}

  Matrix(const Tensor& batch, int64_t index) : Matrix(batch.size(-2), batch.size(-1)) {
    const StridedMatrix<T> from = MatrixBatch<T>(batch, batch.shape())[index];
    for_each([&](int row, int column) {
      at(row, column) = from.data[row * from.row_stride + column * from.column_stride];
    });
  }

  static Matrix identity(int64_t height, int64_t width) {
    Matrix matrix(height, width);
    for (int i = 0; i < std::min(height, width); ++i) matrix.at(i, i) = 1;
    return matrix;
  }

  T* data() { return values.data(); }
  int stride() const { return std::max(rows, 1); }
  T& at(int row, int column) { return values[row + int64_t{column} * rows]; }

  // A few rows at a time, which suits both orders in memory.
  template <class Visit>
  void for_each(const Visit& visit) const {
    constexpr int band = 8;
    for (int first = 0; first < rows; first += band) {
      for (int column = 0; column < columns; ++column) {
        for (int row = first; row < std::min(first + band, rows); ++row) visit(row, column);
      }
    }
  }

  void write(const Tensor& batch, int64_t index) {
    T* to = batch.data<T>() + index * rows * columns;
    for_each([&](int row, int column) { to[int64_t{row} * columns + column] = at(row, column); });
  }
};

// Calls `routine(work, size)` to learn the size of its workspace, and then with one.
template <class T>
void with_workspace(FunctionRef<void(T* work, int size)> routine) {
  T wanted = 0;
  routine(&wanted, -1);
  // A float may have rounded the size down.
  const int size = static_cast<int>(wanted * (1 + 2.0 * std::numeric_limits<T>::epsilon())) + 1;
  routine(std::vector<T>(size).data(), size);
}

// One matrix of a batch.
template <class T>
class Factorizer {
 public:
  Factorizer(const LinalgTask& task, Inputs inputs, Outputs outputs, int64_t index)
      : task_(task), inputs_(inputs), outputs_(outputs), index_(index), a_(inputs[0], index) {}

  MatrixFault run() {
    using enum Factorization;
    if (task_.kind == cholesky || task_.kind == eigh || task_.kind == solve_triangular) {
      clear_unread();
    }
    if (!std::ranges::all_of(a_.values, [](T value) { return std::isfinite(value); })) {
      return MatrixFault::not_finite;
    }
    if (task_.kind == cholesky) return factor_cholesky();
    if (task_.kind == solve || task_.kind == solve_triangular) return solve_system();
    if (task_.kind == eigh) return factor_eigh();
    if (task_.kind == svd) return factor_svd();
    task_.kind == qr ? factor_qr() : find_determinant();
    return MatrixFault::none;
  }

 private:
  MatrixFault unless_done(MatrixFault fault) const {
    return info_ == 0 ? MatrixFault::none : fault;
  }
  T* values_at(int output, int count) const { return outputs_[output].data<T>() + index_ * count; }

  void clear_unread() {
    a_.for_each([&](int row, int column) {
      if (row == column ? task_.unit_diagonal : (row > column) == task_.upper) {
        a_.at(row, column) = 0;
      }
    });
  }

  MatrixFault factor_cholesky() {
    lapack_.potrf('L', n_, a_.data(), a_.stride(), info_, 1);
    a_.write(outputs_[0], index_);
    return unless_done(MatrixFault::not_positive_definite);
  }

  std::vector<int> factor_lu() {
    std::vector<int> pivots(a_.stride());
    lapack_.getrf(n_, n_, a_.data(), a_.stride(), pivots.data(), info_);
    return pivots;
  }

  MatrixFault solve_system() {
    Matrix<T> b(inputs_[1], index_);
    if (task_.kind == Factorization::solve_triangular) {
      lapack_.trtrs(task_.upper ? 'U' : 'L', 'N', task_.unit_diagonal ? 'U' : 'N', n_, b.columns,
                    a_.data(), a_.stride(), b.data(), b.stride(), info_, 1, 1, 1);
    } else if (const std::vector<int> pivots = factor_lu(); info_ == 0) {
      lapack_.getrs('N', n_, b.columns, a_.data(), a_.stride(), pivots.data(), b.data(), b.stride(),
                    info_, 1);
    }
    b.write(outputs_[0], index_);
    return unless_done(MatrixFault::singular);
  }

  // The product of the pivots keeps its exponent apart, so that it can't overflow on the way.
  void find_determinant() {
    const std::vector<int> pivots = factor_lu();
    double fraction = info_ == 0 ? 1 : 0;
    int exponent = 0;
    for (int i = 0; i < n_ && info_ == 0; ++i) {
      int shift = 0;
      fraction = std::frexp(fraction * (pivots[i] == i + 1 ? 1 : -1) * a_.at(i, i), &shift);
      exponent += shift;
    }
    if (task_.kind == Factorization::det) {
      *values_at(0, 1) = static_cast<T>(std::ldexp(fraction, exponent));
      return;
    }
    *values_at(0, 1) = static_cast<T>(fraction == 0 ? 0 : std::copysign(1, fraction));
    const double logarithm = std::log(2 * std::abs(fraction)) + (exponent - 1) * std::log(2);
    *values_at(1, 1) = static_cast<T>(logarithm);
  }

  MatrixFault factor_eigh() {
    const bool vectors = outputs_.size() > 1;
    const int integer_count = 5 * n_ + 3;
    std::vector<int> integers(integer_count);
    with_workspace<T>([&](T* work, int size) {
      lapack_.syevd(vectors ? 'V' : 'N', 'L', n_, a_.data(), a_.stride(), values_at(0, n_), work,
                    size, integers.data(), integer_count, info_, 1, 1);
    });
    if (vectors) a_.write(outputs_[1], index_);
    return unless_done(MatrixFault::diverged);
  }

  void factor_qr() {
    auto q = Matrix<T>::identity(m_, outputs_[0].size(-1));
    Matrix<T> r(q.columns, n_);
    if (k_ > 0) {
      std::vector<T> scales(k_);
      with_workspace<T>([&](T* work, int size) {
        lapack_.geqrf(m_, n_, a_.data(), m_, scales.data(), work, size, info_);
      });
      r.for_each([&](int row, int column) {
        if (row <= column) r.at(row, column) = a_.at(row, column);
      });
      std::copy_n(a_.data(), int64_t{m_} * k_, q.data());
      with_workspace<T>([&](T* work, int size) {
        lapack_.orgqr(m_, q.columns, k_, q.data(), m_, scales.data(), work, size, info_);
      });
    }
    q.write(outputs_[0], index_);
    r.write(outputs_[1], index_);
  }

  MatrixFault factor_svd() {
    const bool vectors = outputs_.size() > 1;
    auto u = Matrix<T>::identity(m_, vectors ? outputs_[1].size(-1) : 0);
    auto vh = Matrix<T>::identity(vectors ? outputs_[2].size(-2) : 0, n_);
    if (k_ > 0) {
      const char job = !vectors ? 'N' : u.columns > k_ || vh.rows > k_ ? 'A' : 'S';
      std::vector<int> integers(int64_t{8} * k_);
      with_workspace<T>([&](T* work, int size) {
        lapack_.gesdd(job, m_, n_, a_.data(), m_, values_at(0, k_), u.data(), m_, vh.data(),
                      vh.stride(), work, size, integers.data(), info_, 1);
      });
    }
    if (vectors) {
      u.write(outputs_[1], index_);
      vh.write(outputs_[2], index_);
    }
    return unless_done(MatrixFault::diverged);
  }

  const Lapack<T>& lapack_ = Lapack<T>::routines();
  const LinalgTask& task_;
  Inputs inputs_;
  Outputs outputs_;
  int64_t index_;
  Matrix<T> a_;
  int m_ = a_.rows;
  int n_ = a_.columns;
  int k_ = std::min(m_, n_);
  int info_ = 0;
};

template <class T>
std::optional<LinalgFailure> factorize_each(const LinalgTask& task, Inputs inputs,
                                            Outputs outputs) {
  constexpr int64_t elements_per_task = 2048;
  const MatrixBatch<T> batch(inputs[0], inputs[0].shape());
  const SerialLapack serial;
  const ThreadLimit limit(std::min(thread_count(), max_lapack_threads));
  std::mutex mutex;
  std::optional<LinalgFailure> first;
  const int64_t grain = elements_per_task / (batch.rows() * batch.columns() + 32);
  parallel_ranges(batch.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const MatrixFault fault = Factorizer<T>(task, inputs, outputs, index).run();
      if (fault == MatrixFault::none) continue;
      const std::lock_guard lock(mutex);
      if (!first || index < first->index) first = {index, fault};
      return;
    }
  });
  return first;
}

class CpuLinalgKernels final : public LinalgKernels {
 public:
  std::optional<LinalgFailure> run(const LinalgTask& task, Inputs inputs,
                                   Outputs outputs) const override {
    const auto is_empty = [](const Tensor& output) { return output.element_count() == 0; };
    if (std::ranges::all_of(outputs, is_empty)) return {};
    if (inputs[0].dtype() == DType::float32) return factorize_each<float>(task, inputs, outputs);
    return factorize_each<double>(task, inputs, outputs);
  }
};

}  // namespace
}  // namespace cpu

const LinalgKernels& LinalgKernels::on_cpu() {
  return cpu::lasting<cpu::CpuLinalgKernels>();
}

}  // namespace treadle
