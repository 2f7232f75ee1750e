#pragma once

#include <bit>
#include <cstdint>

namespace treadle {

inline float bfloat16_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline float float16_to_float(uint16_t bits) {
  // Moved into a float's fields, the value is too small by the difference of the exponent biases.
  const uint32_t fields = uint32_t{bits & 0x7FFFU} << 13;
  const bool finite = (bits & 0x7C00U) != 0x7C00U;
  const float magnitude =
      finite ? std::bit_cast<float>(fields) * 0x1p112F : std::bit_cast<float>(fields | 0x7F800000U);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

inline constexpr float largest_float16 = 65504;
// The least magnitude that rounds to infinity.
inline constexpr float float16_overflow = 65520;

// These two round to the nearest, ties to even, and overflow to infinity.
inline uint16_t float_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0;
  return (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
}

inline uint16_t float_to_float16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
  const auto magnitude = std::bit_cast<float>(bits);
  if (bits > 0x7F800000U) return 0x7E00;
  if (magnitude >= float16_overflow) return sign | 0x7C00U;
  // Beside 0.5 a float's last bit is worth 2^-24, as is a subnormal float16's.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7FFU);
  return sign | (bits - (112U << 23) + 0xFFFU + (bits >> 13 & 1)) >> 13;
}

}  // namespace treadle
