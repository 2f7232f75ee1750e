#include "backends/cpu/vector/philox.h"

#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/philox.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each lane holds a word in its low half, where the widening multiply reads it. Until a block is
// stored, the high half holds anything.
constexpr hn::ScalableTag<uint64_t> wide;
constexpr hn::ScalableTag<uint32_t> narrow;
using Words = hn::Vec<decltype(wide)>;

HWY_INLINE Words times(Words words, uint32_t multiplier) {
  return hn::MulEven(hn::BitCast(narrow, words), hn::Set(narrow, multiplier));
}

HWY_INLINE Words pair_of(Words low, Words high) {
  return (low & hn::Set(wide, 0xFFFFFFFF)) | hn::ShiftLeft<32>(high);
}

struct Blocks {
  Words a, b, c, d;

  HWY_INLINE void mix(Words low_key, Words high_key) {
    const Words first = times(a, 0xD2511F53);
    const Words second = times(c, 0xCD9E8D57);
    a = hn::ShiftRight<32>(second) ^ (b ^ low_key);
    b = second;
    c = hn::ShiftRight<32>(first) ^ (d ^ high_key);
    d = first;
  }
};

HWY_INLINE Blocks counters(Words low, Words high) {
  return {low, hn::ShiftRight<32>(low), high, hn::ShiftRight<32>(high)};
}

void make_blocks(uint64_t key, uint64_t counter_high, uint64_t first_block, uint64_t* pairs) {
  constexpr int rounds = 10;
  constexpr int lanes = hn::MaxLanes(wide);
  constexpr int ways = 2;  // independent vectors, to hide the multiply's latency
  Words keys[rounds][2];
  for (uint64_t round = 0; round < rounds; ++round) {
    keys[round][0] = hn::Set(wide, key + round * 0x9E3779B9);
    keys[round][1] = hn::Set(wide, (key >> 32) + round * 0xBB67AE85);
  }
  const Words high = hn::Set(wide, counter_high);
  Words low = hn::Set(wide, first_block) + hn::Iota(wide, 0);
  for (int done = 0; done < philox_blocks; done += ways * lanes) {
    // Never default-constructed, which GCC can't compile for NEON.
    Blocks blocks[ways] = {counters(low, high), counters(low + hn::Set(wide, lanes), high)};
    low = low + hn::Set(wide, ways * lanes);
    for (const auto& [low_key, high_key] : keys) {
      TREADLE_UNROLL
      for (Blocks& way : blocks) way.mix(low_key, high_key);
    }
    TREADLE_UNROLL
    for (const Blocks& way : blocks) {
      hn::StoreInterleaved2(pair_of(way.a, way.b), pair_of(way.c, way.d), wide, pairs);
      pairs += 2 * lanes;
    }
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(make_blocks);

void philox(uint64_t key, uint64_t counter_high, uint64_t first_block, uint64_t* pairs) {
  HWY_DYNAMIC_DISPATCH(make_blocks)(key, counter_high, first_block, pairs);
}

}  // namespace treadle::cpu
#endif
