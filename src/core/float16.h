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

}  // namespace treadle
