#pragma once

// Unsigned numbers that have values' places in the order of treadle/sorting.h. GPU kernels include
// this too.

#include <cstdint>

namespace treadle {

template <class Bits, class Float>
constexpr Bits key_of_float(Float value) {
  constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (value != value) return ~Bits{0};   // NOLINT(misc-redundant-expression)
  const Float plain = value + Float{0};  // which turns -0 into 0
  const auto bits = __builtin_bit_cast(Bits, plain);
  return bits ^ ((Bits{0} - bits / sign) | sign);
}

// Below 2³².
constexpr uint64_t key_of(float value) {
  return key_of_float<uint32_t>(value);
}
constexpr uint64_t key_of(double value) {
  return key_of_float<uint64_t>(value);
}
constexpr uint64_t key_of(int64_t value) {
  return static_cast<uint64_t>(value) ^ uint64_t { 1 } << 63;
}
constexpr uint64_t key_of(uint64_t value) {
  return value;
}

}  // namespace treadle
