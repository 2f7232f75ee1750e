#include "backends/common/random_bits.h"
#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/random/args.h"
#include "core/arithmetic.h"

namespace treadle::gpu {
namespace {

using random_bits::Block;
using random_bits::coin_of;
using random_bits::fraction_of;

__device__ uint32_t low_word(uint64_t pair) {
  return static_cast<uint32_t>(pair);
}
__device__ uint32_t high_word(uint64_t pair) {
  return static_cast<uint32_t>(pair >> 32);
}

// Philox 4x32-10 (Salmon and others, 2011).
__device__ Pack<uint32_t, 4> philox(uint64_t key, uint64_t draw, uint64_t block) {
  Pack<uint32_t, 4> words{{low_word(block), high_word(block), low_word(draw), high_word(draw)}};
#pragma unroll
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{words[0]} * 0xD2511F53U;
    const uint64_t second = uint64_t{words[2]} * 0xCD9E8D57U;
    words = {
        {high_word(second) ^ words[1] ^ (low_word(key) + round * 0x9E3779B9U), low_word(second),
         high_word(first) ^ words[3] ^ (high_word(key) + round * 0xBB67AE85U), low_word(first)}};
  }
  return words;
}

template <class T, int Count>
__device__ void store_block(const DrawRandom& args, int64_t block, const Pack<T, Count>& elements) {
  T* to = static_cast<T*>(args.result) + block * Count;
  const int64_t left = args.count - block * Count;
  if (left >= Count && reinterpret_cast<uintptr_t>(to) % sizeof elements == 0)
    return store_pack(to, elements);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (i < left) to[i] = elements[i];
  }
}

__global__ void __launch_bounds__(256) draw_random(const DrawRandom args) {
  const int64_t blocks = divide_up(args.count, args.elements_per_block());
  for (int64_t block = first_item(); block < blocks; block += item_step()) {
    const Pack<uint32_t, 4> words = philox(args.state[0], args.state[1], block);
    const Block pairs{words[0] | uint64_t{words[1]} << 32, words[2] | uint64_t{words[3]} << 32};
    if (args.dtype == DType::float32) {
      Pack<float, 4> fractions;
#pragma unroll
      for (int i = 0; i < 4; ++i) fractions[i] = fraction_of(words[i]);
      store_block(args, block, fractions);
    } else if (args.dtype == DType::boolean) {
      Pack<uint8_t, 4> coins;
#pragma unroll
      for (int i = 0; i < 4; ++i) coins[i] = coin_of(words[i], args.range);
      store_block(args, block, coins);
    } else if (args.dtype == DType::float64) {
      store_block(args, block, Pack<double, 2>{{fraction_of(pairs.low), fraction_of(pairs.high)}});
    } else {
      static_cast<uint64_t*>(args.result)[block] =
          random_bits::integer_of(pairs, args.low, args.range);
    }
  }
}

const Registered draws(draw_random);

}  // namespace
}  // namespace treadle::gpu
