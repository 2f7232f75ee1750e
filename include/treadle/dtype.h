#pragma once

#include <cstdint>

namespace treadle {

enum class DType : uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

constexpr int64_t size_of(DType dtype) {
  if (dtype == DType::boolean) return 1;
  if (dtype <= DType::uint64) return int64_t{1} << (static_cast<int>(dtype) - 1) % 4;
  return dtype == DType::float32 ? 4 : dtype == DType::float64 ? 8 : 2;
}

constexpr bool is_floating(DType dtype) {
  return dtype >= DType::float16;
}

// Signed or not; bool is neither.
constexpr bool is_integer(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::uint64;
}

constexpr bool is_unsigned(DType dtype) {
  return dtype >= DType::uint8 && dtype <= DType::uint64;
}

}  // namespace treadle
