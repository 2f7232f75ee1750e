// cuBLASLt as plain loops: D = alpha × op(A) × op(B) + beta × C, plus a bias for each row of D.

#include <algorithm>
#include <array>
#include <cstring>

#include "cublasLt.h"
#include "emulator.h"

using namespace emulator;

namespace {

// From this depth on, a method takes the workspace, as one that splits the depth does.
constexpr int64_t split_depth = 512;

struct Matrix : cublasLtMatrixLayoutOpaque_t {
  const void* data = nullptr;
  bool transposed = false;

  // These are of op(this).
  int64_t height() const { return transposed ? columns : rows; }
  int64_t width() const { return transposed ? rows : columns; }
  int64_t place(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + (transposed ? row * leading + column : column * leading + row);
  }
  size_t bytes() const {
    return (place(batches - 1, height() - 1, width() - 1) + 1) * (type == CUDA_R_64F   ? 8
                                                                  : type == CUDA_R_32F ? 4
                                                                                       : 2);
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    const int64_t index = place(batch, row, column);
    if (type == CUDA_R_64F) return static_cast<const double*>(data)[index];
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
    const uint16_t bits = static_cast<const uint16_t*>(data)[index];
    return type == CUDA_R_16F ? half_bits_to_float(bits) : bfloat16_bits_to_float(bits);
  }
};

// A, B, C and D.
using Matrices = std::array<Matrix, 4>;

Matrices matrices_of(cublasLtMatmulDesc_t product, std::array<cublasLtMatrixLayout_t, 4> layouts,
                     std::array<const void*, 4> data = {}) {
  Matrices matrices;
  for (int i = 0; i < 4; ++i)
    matrices[i] = {*layouts[i], data[i], i < 2 && product->operations[i] == CUBLAS_OP_T};
  return matrices;
}

cublasStatus_t check(cublasLtMatmulDesc_t product, const Matrices& matrices) {
  const auto& [a, b, c, d] = matrices;
  const auto is_wrong = [&](const Matrix& matrix) {
    return matrix.leading < matrix.rows || matrix.batches != matrices[0].batches;
  };
  if (a.height() != d.rows || b.width() != d.columns || a.width() != b.height() ||
      c.rows != d.rows || c.columns != d.columns || std::ranges::any_of(matrices, is_wrong))
    return CUBLAS_STATUS_INVALID_VALUE;
  const bool wide = a.type == CUDA_R_64F;
  const cudaDataType_t sums = wide ? CUDA_R_64F : CUDA_R_32F;
  const bool is_offered = card().has_library && a.type == b.type && c.type == sums &&
                          d.type == sums && product->scale_type == sums &&
                          (product->compute_type == CUBLAS_COMPUTE_64F) == wide &&
                          (a.type != CUDA_R_16BF || card().capability >= 80);
  return is_offered ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

template <class Sum>
void multiply(const Matrices& matrices, Sum alpha, Sum beta, const Matrix& bias) {
  const auto& [a, b, c, d] = matrices;
  const int64_t rows = d.rows;
  std::vector<Sum> left(rows * a.width());
  std::vector<Sum> sums;
  for (int64_t batch = 0; batch < d.batches; ++batch) {
    for (int64_t k = 0; k < a.width(); ++k) {
      for (int64_t row = 0; row < rows; ++row) left[k * rows + row] = a.at(batch, row, k);
    }
    for (int64_t column = 0; column < d.columns; ++column) {
      sums.assign(rows, 0);
      for (int64_t k = 0; k < a.width(); ++k) {
        const Sum right = b.at(batch, k, column);
        for (int64_t row = 0; row < rows; ++row) sums[row] += left[k * rows + row] * right;
      }
      for (int64_t row = 0; row < rows; ++row) {
        Sum value = alpha * sums[row];
        if (beta != 0) value += beta * c.at(batch, row, column);
        if (bias.data != nullptr) value += bias.at(0, row, 0);
        static_cast<Sum*>(const_cast<void*>(d.data))[d.place(batch, row, column)] = value;
      }
    }
  }
}

template <class Sum>
std::function<void()> work_of(const Matrices& matrices, const void* alpha, const void* beta,
                              const Matrix& bias) {
  return std::bind(multiply<Sum>, matrices, *static_cast<const Sum*>(alpha),
                   *static_cast<const Sum*>(beta), bias);
}

void require_on_device(const void* memory, size_t bytes, uint32_t alignment, int device) {
  if (!is_on_device(memory, bytes, device))
    fault("cublasLtMatmul: the %zu bytes at %p aren't device %d's", bytes, memory, device);
  if (reinterpret_cast<uintptr_t>(memory) % alignment != 0)
    fault("cublasLtMatmul: %p isn't aligned to %u bytes, as its method needs", memory, alignment);
}

template <class T>
cublasStatus_t set(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&attribute, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "an invalid value";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new int(selected_device());
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit(cublasLtMatrixLayout_t layout, cudaDataType_t type,
                                        int64_t rows, int64_t columns, int64_t leading) {
  *layout = {type, rows, columns, leading};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return set(layout->batches, value, bytes);
  return set(layout->batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescInit(cublasLtMatmulDesc_t product,
                                      cublasComputeType_t compute_type, cudaDataType_t scale_type) {
  *product = {compute_type, scale_type};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return set(product->epilogue, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return set(product->bias, value, bytes);
  return set(product->operations[attribute], value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit(cublasLtMatmulPreference_t preference) {
  *preference = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return set(preference->workspace_bytes, value, bytes);
  return set(preference->alignments[attribute], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const Matrices matrices = matrices_of(product, {a, b, c, d});
  cublasLtMatmulAlgo_t method = *preference;
  if (matrices[0].width() < split_depth) method.workspace_bytes = 0;
  results[0] = {method, method.workspace_bytes, check(product, matrices)};
  *found = results[0].state == CUBLAS_STATUS_SUCCESS ? 1 : 0;
  return results[0].state;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* method,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (!has_context()) fault("cublasLtMatmul: the thread has no context");
  const auto held = lock();
  const Matrices matrices =
      matrices_of(product, {a_layout, b_layout, c_layout, d_layout}, {a, b, c, d});
  if (const cublasStatus_t status = check(product, matrices); status != CUBLAS_STATUS_SUCCESS)
    return status;
  if (workspace_bytes < method->workspace_bytes ||
      (c == d && (c_layout->leading != d_layout->leading ||
                  c_layout->batch_stride != d_layout->batch_stride)))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (workspace_bytes > 0) require_on_device(workspace, workspace_bytes, 256, *handle);
  for (int i = 0; i < 4; ++i)
    require_on_device(matrices[i].data, matrices[i].bytes(), method->alignments[i], *handle);
  Matrix bias{{d_layout->type, d_layout->rows, 1, d_layout->rows}};
  if (product->epilogue == CUBLASLT_EPILOGUE_BIAS) {
    bias.data = product->bias;
    require_on_device(bias.data, bias.bytes(), 4, *handle);
  }
  const auto work = d_layout->type == CUDA_R_64F ? work_of<double> : work_of<float>;
  return enqueue(stream, work(matrices, alpha, beta, bias)) == cudaSuccess
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}
