#include "backends/gpu/driver/multiplier.cuh"

#ifdef TREADLE_HIP

std::unique_ptr<treadle::gpu::Multiplier> treadle::gpu::Multiplier::create() {
  return nullptr;
}

#else

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>

#define TREADLE_BLAS(name, ...) check_blas(cublasLt##name(__VA_ARGS__), "cublasLt" #name)

namespace treadle::gpu {
namespace {

// What NVIDIA advises for Hopper, which needs the most.
constexpr uint64_t workspace_bytes = 32 << 20;
constexpr size_t max_methods = 8192;
constexpr int64_t max_batches = 65535;

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  static_cast<void>(cudaGetLastError());
  const std::string message = std::string(call) + " failed: " + cublasLtGetStatusString(status);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemoryError(message);
  throw Error(message);
}

cudaDataType_t data_type_of(DType dtype) {
  if (dtype == DType::float16) return CUDA_R_16F;
  if (dtype == DType::bfloat16) return CUDA_R_16BF;
  return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

DType sum_dtype_of(const LibraryProduct& product) {
  return product.dtype == DType::float64 ? DType::float64 : DType::float32;
}

// The largest power of two, up to 256, that divides this.
uint32_t alignment_of(uintptr_t bytes) {
  return uint32_t{1} << std::countr_zero(bytes | 256);
}

// A matrix as cuBLASLt sees it: columns of `height` contiguous elements.
struct Columns {
  Columns(const LibraryMatrix& matrix, DType type, int64_t count, int64_t rows, int64_t columns)
      : dtype(type),
        height(matrix.transposed ? rows : columns),
        width(matrix.transposed ? columns : rows),
        stride(width == 1 ? std::max(height, matrix.stride) : matrix.stride),
        batches(count),
        batch_stride(batches == 1 ? 0 : matrix.batch_stride),
        alignment(alignment_of(reinterpret_cast<uintptr_t>(matrix.data) |
                               static_cast<uintptr_t>(batch_stride * size_of(dtype)))) {}

  auto operator<=>(const Columns&) const = default;

  bool is_possible() const {
    return std::min({height, width, batches}) > 0 && stride >= height && batch_stride >= 0 &&
           std::max(width, stride) <= INT32_MAX && batches <= max_batches;
  }

  void describe(cublasLtMatrixLayoutOpaque_t& layout) const {
    TREADLE_BLAS(MatrixLayoutInit, &layout, data_type_of(dtype), height, width, stride);
    if (batches == 1) return;
    const auto count = static_cast<int32_t>(batches);
    TREADLE_BLAS(MatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                 sizeof(count));
    TREADLE_BLAS(MatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                 &batch_stride, sizeof(batch_stride));
  }

  DType dtype;
  int64_t height;
  int64_t width;
  int64_t stride;
  int64_t batches;
  int64_t batch_stride;
  uint32_t alignment;
};

const LibraryMatrix& addend_of(const LibraryProduct& product) {
  return product.addend.data != nullptr ? product.addend : product.output;
}

// All that the choice of a method depends on. Our rows are cuBLASLt's columns, so it computes the
// output's transpose: its A is `right`, and its B is `left`.
struct Problem {
  explicit Problem(const LibraryProduct& of)
      : matrices{Columns(of.right, of.dtype, of.batches, of.depth, of.columns),
                 Columns(of.left, of.dtype, of.batches, of.rows, of.depth),
                 Columns(addend_of(of), sum_dtype_of(of), of.batches, of.rows, of.columns),
                 Columns(of.output, sum_dtype_of(of), of.batches, of.rows, of.columns)},
        transposed{of.right.transposed, of.left.transposed},
        bias_alignment(of.bias == nullptr ? 0
                                          : alignment_of(reinterpret_cast<uintptr_t>(of.bias))) {}

  auto operator<=>(const Problem&) const = default;

  // No preference tells cuBLASLt of a bias that its wide loads can't read.
  bool is_possible() const {
    return bias_alignment % 16 == 0 && std::ranges::all_of(matrices, &Columns::is_possible);
  }

  std::array<Columns, 4> matrices;  // A, B, C and D
  std::array<bool, 2> transposed;
  uint32_t bias_alignment;
};

// They own nothing.
struct Descriptors {
  Descriptors(const LibraryProduct& product, const Problem& problem) {
    const DType sums = sum_dtype_of(product);
    TREADLE_BLAS(MatmulDescInit, &operation,
                 sums == DType::float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                 data_type_of(sums));
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.transposed[0] ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.transposed[1] ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (product.bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    }
    for (size_t index = 0; index < 4; ++index) problem.matrices[index].describe(layouts[index]);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    TREADLE_BLAS(MatmulDescSetAttribute, &operation, attribute, &value, sizeof(value));
  }

  cublasLtMatmulDescOpaque_t operation{};
  std::array<cublasLtMatrixLayoutOpaque_t, 4> layouts{};
};

// Like streams, the handle and the workspaces last as long as the process.
class CublasLt final : public Multiplier {
 public:
  CublasLt() { TREADLE_BLAS(Create, &handle_); }

  bool can_multiply(const LibraryProduct& product) override {
    return method_for(product).has_value();
  }

  Prepared prepare(const LibraryProduct& product, VendorStream owner) override {
    const std::optional<Method> method = method_for(product);
    if (!method) throw UnsupportedError("cuBLASLt has no method for this product");
    void*& workspace = workspaces_[owner];
    if (workspace == nullptr && method->workspaceSize > 0)
      TREADLE_CALL(Malloc, &workspace, workspace_bytes);
    return [this, product, algorithm = method->algo, workspace](VendorStream stream) {
      if (product.dtype == DType::float64) {
        multiply<double>(product, algorithm, workspace, stream);
      } else {
        multiply<float>(product, algorithm, workspace, stream);
      }
    };
  }

 private:
  using Method = cublasLtMatmulHeuristicResult_t;

  std::optional<Method> method_for(const LibraryProduct& product) {
    const Problem problem(product);
    if (!is_floating(product.dtype) || !problem.is_possible()) return std::nullopt;
    if (const auto known = methods_.find(problem); known != methods_.end()) return known->second;
    if (methods_.size() == max_methods) methods_.clear();
    return methods_.emplace(problem, choose_method(product, problem)).first->second;
  }

  std::optional<Method> choose_method(const LibraryProduct& product, const Problem& problem) const {
    cublasLtMatmulPreferenceOpaque_t preference{};
    TREADLE_BLAS(MatmulPreferenceInit, &preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      TREADLE_BLAS(MatmulPreferenceSetAttribute, &preference, attribute, &value, sizeof(value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.matrices[0].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.matrices[1].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.matrices[2].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.matrices[3].alignment);
    Descriptors described(product, problem);
    auto& [a, b, c, d] = described.layouts;
    Method method{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_, &described.operation, &a, &b, &c, &d, &preference, 1, &method, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
      return std::nullopt;
    check_blas(status, "cublasLtMatmulAlgoGetHeuristic");
    if (found == 0 || method.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
    return method;
  }

  template <class Sum>
  void multiply(const LibraryProduct& product, const cublasLtMatmulAlgo_t& algorithm,
                void* workspace, VendorStream stream) const {
    Descriptors described(product, Problem(product));
    auto& [a, b, c, d] = described.layouts;
    const Sum alpha = 1;
    const Sum beta = product.addend.data != nullptr ? 1 : 0;  // at 0, C is not read
    TREADLE_BLAS(Matmul, handle_, &described.operation, &alpha, product.right.data, &a,
                 product.left.data, &b, &beta, addend_of(product).data, &c,
                 const_cast<void*>(product.output.data), &d, &algorithm, workspace,
                 workspace == nullptr ? 0 : workspace_bytes, stream);
  }

  cublasLtHandle_t handle_ = nullptr;
  std::map<Problem, std::optional<Method>> methods_;
  std::map<VendorStream, void*> workspaces_;
};

}  // namespace

std::unique_ptr<Multiplier> Multiplier::create() {
  return std::make_unique<CublasLt>();
}

}  // namespace treadle::gpu

#endif
