#pragma once

// How RandomKernels make elements of Philox's words. GPU kernels include this too.

#include <cstdint>

namespace treadle::random_bits {

// Four words, with the earlier of a pair in the low bits.
struct Block {
  uint64_t low;
  uint64_t high;
};

constexpr float fraction_of(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8)) * 0x1p-24F;
}

constexpr double fraction_of(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

// It compares only 32 bits, which compilers vectorize.
constexpr uint8_t coin_of(uint32_t bits, uint64_t threshold) {
  return (bits < static_cast<uint32_t>(threshold)) | static_cast<uint8_t>(threshold >> 32);
}

constexpr uint64_t integer_of(Block bits, int64_t low, uint64_t range) {
  const __uint128_t scaled = __uint128_t{bits.high} * range + (__uint128_t{bits.low} * range >> 64);
  return static_cast<uint64_t>(low) + static_cast<uint64_t>(scaled >> 64);
}

}  // namespace treadle::random_bits
