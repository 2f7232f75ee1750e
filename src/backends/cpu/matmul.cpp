#include <algorithm>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/matrix_batch.h"
#include "backends/matmul_kernels.h"

namespace treadle {
namespace cpu {
namespace {

template <class T>
void multiply_floats(const MatrixBatch<T>& left, const MatrixBatch<T>& right, const T* bias,
                     T* output) {
  // Matrices that share their right side are one tall matrix, if their strides allow.
  const bool joined = right.evenly_spaced(0) && left.evenly_spaced(left.rows());
  const int64_t rows = left.rows() * (joined ? left.count() : 1);
  parallel_gemm<T>(joined ? 1 : left.count(), [&](int64_t index) {
    return Gemm<T>{.rows = rows,
                   .depth = left.columns(),
                   .columns = right.columns(),
                   .left = left[index],
                   .right = right[index],
                   .output = output + index * rows * right.columns(),
                   .output_stride = right.columns(),
                   .bias = bias};
  });
}

// Unsigned, so that sums wrap around.
void multiply_integers(const MatrixBatch<uint64_t>& lefts, const MatrixBatch<uint64_t>& rights,
                       uint64_t* output) {
  const int64_t depth = lefts.columns();
  const int64_t columns = rights.columns();
  for_rows(lefts.count() * lefts.rows(), depth * columns, [&](int64_t row) {
    const auto left = lefts[row / lefts.rows()];
    const auto right = rights[row / lefts.rows()];
    const int64_t first = row % lefts.rows() * left.row_stride;
    uint64_t* sums = output + row * columns;
    std::fill_n(sums, columns, 0);
    for (int64_t step = 0; step < depth; ++step) {
      const uint64_t factor = left.data[first + step * left.column_stride];
      const uint64_t* values = right.data + step * right.row_stride;
      for (int64_t i = 0; i < columns; ++i) sums[i] += factor * values[i * right.column_stride];
    }
  });
}

class CpuMatmulKernels final : public MatmulKernels {
 public:
  void matmul(const Tensor& left, const Tensor& right, const Tensor& bias,
              const Tensor& output) const override {
    if (output.element_count() == 0) return;
    const Shape& shape = output.shape();
    if (output.dtype() == DType::float32) {
      multiply_floats({left, shape}, {right, shape}, bias.data<float>(), output.data<float>());
    } else if (output.dtype() == DType::float64) {
      multiply_floats({left, shape}, {right, shape}, bias.data<double>(), output.data<double>());
    } else {
      multiply_integers({left, shape}, {right, shape}, output.data<uint64_t>());
    }
  }
};

}  // namespace
}  // namespace cpu

const MatmulKernels& MatmulKernels::on_cpu() {
  return cpu::lasting<cpu::CpuMatmulKernels>();
}

}  // namespace treadle
