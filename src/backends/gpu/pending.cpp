// TEMPORARY: delete each line as its kernel arrives.
#include "backends/gpu/gpu_backend.h"
#include "backends/program_kernels.h"
#include "backends/matmul_kernels.h"
#include "backends/indexing_kernels.h"
#include "backends/sequence_kernels.h"
#include "backends/random_kernels.h"
#include "backends/packed_kernels.h"
#include "backends/state_space_kernels.h"
#include "treadle/error.h"
#include "treadle/values.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
namespace treadle {
[[gnu::weak]] void gpu::GpuBackend::store_keys_values(InputRows keys, InputRows values, const KvView& cache) const { throw UnsupportedError("NOT LANDED: store_keys_values"); }
[[gnu::weak]] void gpu::GpuBackend::attention(const AttentionArgs& args) const { throw UnsupportedError("NOT LANDED: attention"); }
[[gnu::weak]] void gpu::GpuBackend::rotary_angles(const int32_t* positions, const float* frequencies,
                     OutputRows angles) const { throw UnsupportedError("NOT LANDED: rotary_angles"); }
[[gnu::weak]] void gpu::GpuBackend::rotate(InputRows heads, InputRows angles, OutputRows output) const { throw UnsupportedError("NOT LANDED: rotate"); }
[[gnu::weak]] void gpu::GpuBackend::norm(const NormArgs& args) const { throw UnsupportedError("NOT LANDED: norm"); }
[[gnu::weak]] void gpu::GpuBackend::softmax(InputRows input, bool logarithm, OutputRows output) const { throw UnsupportedError("NOT LANDED: softmax"); }
[[gnu::weak]] void gpu::GpuBackend::pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
            OutputRows output) const { throw UnsupportedError("NOT LANDED: pool"); }
[[gnu::weak]] void gpu::GpuBackend::take_rows(InputRows input, const int32_t* indices, OutputRows output) const { throw UnsupportedError("NOT LANDED: take_rows"); }
}
