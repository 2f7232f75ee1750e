// The interpreter's conversions to and from float64 and integers.

#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/programs/plain/map.h"

namespace treadle::cpu::programs {
namespace {

template <class Integer, class Float>
Integer saturate(Float x) {
  using Limits = std::numeric_limits<Integer>;
  if (x >= static_cast<Float>(Limits::max())) return Limits::max();
  if (x <= static_cast<Float>(Limits::min())) return Limits::min();
  return std::isnan(x) ? 0 : static_cast<Integer>(x);
}

template <class From>
Kernel conversion_from(DType to) {
  if (to == DType::float32) return cheap([](From x) { return static_cast<float>(x); });
  if (to == DType::float64) return cheap([](From x) { return static_cast<double>(x); });
  if constexpr (std::is_integral_v<From>) {
    return cheap([](From x) { return static_cast<int64_t>(x); });
  } else {
    if (to == DType::uint64) return costly([](From x) { return saturate<uint64_t>(x); });
    return costly([](From x) { return saturate<int64_t>(x); });
  }
}

}  // namespace

Kernel plain_conversion(DType from, DType to) {
  switch (from) {
      // clang-format off
    case DType::int8: return conversion_from<int8_t>(to);
    case DType::int16: return conversion_from<int16_t>(to);
    case DType::int32: return conversion_from<int32_t>(to);
    case DType::int64: return conversion_from<int64_t>(to);
    case DType::uint8: return conversion_from<uint8_t>(to);
    case DType::uint16: return conversion_from<uint16_t>(to);
    case DType::uint32: return conversion_from<uint32_t>(to);
    case DType::uint64: return conversion_from<uint64_t>(to);
    case DType::float64: return conversion_from<double>(to);
    default: return conversion_from<float>(to);
      // clang-format on
  }
}

Kernel plain_wrapping(DType to) {
  if (size_of(to) == 1) return cheap([](uint64_t x) { return static_cast<uint8_t>(x); });
  if (size_of(to) == 2) return cheap([](uint64_t x) { return static_cast<uint16_t>(x); });
  return cheap([](uint64_t x) { return static_cast<uint32_t>(x); });
}

Kernel plain_rounding_to_odd() {
  return costly([](double x) {
    const auto nearest = static_cast<float>(x);
    if (nearest == x || std::isnan(x)) return nearest;
    const uint32_t overshoot = std::abs(nearest) > std::abs(x) ? 1 : 0;
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1);
  });
}

}  // namespace treadle::cpu::programs
