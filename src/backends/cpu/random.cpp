#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/common/random_bits.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/vector/philox.h"
#include "backends/random_kernels.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle {
namespace cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "words are regrouped through memory");

using random_bits::Block;

// Makes each element from one `Bits` of the stream. Whole batches are converted, since compilers
// vectorize a loop of fixed length.
template <class Bits, class Convert>
void fill(const Tensor& state, const Tensor& result, Convert convert) {
  using T = decltype(convert(Bits{}));
  constexpr int64_t batch = philox_blocks * sizeof(Block) / sizeof(Bits);
  const uint64_t seed = state.data<uint64_t>()[0];
  const uint64_t draw = state.data<uint64_t>()[1];
  const int64_t count = result.element_count();
  T* const elements = result.data<T>();
  parallel_ranges(divide_up(count, batch), 64, [&](int64_t begin, int64_t end) {
    uint64_t pairs[2 * philox_blocks];
    Bits bits[batch];
    T converted[batch];
    for (int64_t number = begin; number < end; ++number) {
      philox(seed, draw, number * philox_blocks, pairs);
      std::memcpy(bits, pairs, sizeof bits);
      for (int64_t i = 0; i < batch; ++i) converted[i] = convert(bits[i]);
      std::copy_n(converted, std::min(batch, count - number * batch), elements + number * batch);
    }
  });
}

class CpuRandomKernels final : public RandomKernels {
 public:
  void fractions(const Tensor& state, const Tensor& result) const override {
    if (result.dtype() == DType::float32) {
      fill<uint32_t>(state, result, [](uint32_t bits) { return random_bits::fraction_of(bits); });
    } else {
      fill<uint64_t>(state, result, [](uint64_t bits) { return random_bits::fraction_of(bits); });
    }
  }

  void coins(const Tensor& state, uint64_t threshold, const Tensor& result) const override {
    fill<uint32_t>(state, result,
                   [=](uint32_t bits) { return random_bits::coin_of(bits, threshold); });
  }

  void integers(const Tensor& state, int64_t low, uint64_t range,
                const Tensor& result) const override {
    fill<Block>(state, result,
                [=](Block bits) { return random_bits::integer_of(bits, low, range); });
  }
};

}  // namespace
}  // namespace cpu

const RandomKernels& RandomKernels::on_cpu() {
  return cpu::lasting<cpu::CpuRandomKernels>();
}

}  // namespace treadle
