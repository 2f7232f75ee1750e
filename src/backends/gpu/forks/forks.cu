#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/forks/args.h"

namespace treadle::gpu {
namespace {

__global__ void __launch_bounds__(ForkArgs::threads) fork_kernel(ForkArgs args) {
  constexpr int piece = ForkArgs::piece_bytes / 4;
  const Fork fork = args.forks[blockIdx.x];
  auto* copy = reinterpret_cast<uint32_t*>(fork.copy);
  const auto* original = reinterpret_cast<const uint32_t*>(fork.original);
  const int64_t words = args.bytes / 4;
  const int64_t step = int64_t{gridDim.y} * ForkArgs::threads * piece;
  int64_t word = (int64_t{blockIdx.y} * ForkArgs::threads + threadIdx.x) * piece;
  for (; word + piece <= words; word += step) {
    store_pack(copy + word, load_pack<piece>(original + word));
  }
  for (; word < words; ++word) copy[word] = original[word];
}

const Registered forks(fork_kernel);

}  // namespace
}  // namespace treadle::gpu
