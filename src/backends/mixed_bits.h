#pragma once

#include <cstdint>

namespace treadle {

// The finalizer of SplitMix64: a permutation in which each bit changes half of the result's.
constexpr uint64_t mixed_bits(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
  return bits ^ bits >> 31;
}

}  // namespace treadle
