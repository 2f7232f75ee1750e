// 16-bit floats, and the matrix instructions, with the layouts that their makers document.

#include <bit>
#include <cmath>

#include "emulator.h"

namespace emulator {
namespace {

struct Place {
  int row;
  int column;
};

// PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type". A lane is a group of four,
// and a thread in it.
struct Mma {
  static constexpr int columns = 8;

  static Place a(int lane, int i) {
    return {lane / 4 + (i % 4 < 2 ? 0 : 8), lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8)};
  }
  static Place b(int lane, int i) { return {lane % 4 * 2 + i % 2 + (i < 2 ? 0 : 8), lane / 4}; }
  static Place d(int lane, int i) { return {lane / 4 + (i < 2 ? 0 : 8), lane % 4 * 2 + i % 2}; }
};

// CDNA's v_mfma_f32_16x16x16f16: 16 lanes run down a's rows, and along the columns of b and d.
struct Mfma {
  static constexpr int columns = 16;

  static Place a(int lane, int i) { return {lane % 16, lane / 16 * 4 + i}; }
  static Place b(int lane, int i) { return {lane / 16 * 4 + i, lane % 16}; }
  static Place d(int lane, int i) { return b(lane, i); }
};

template <class Layout, int Lanes>
void multiply(std::span<const Fragments* const> lanes) {
  constexpr int size = 16;
  constexpr int columns = Layout::columns;
  const auto element = [bfloat16 = lanes[0]->bfloat16](const unsigned* words, int i) {
    const auto bits = static_cast<uint16_t>(words[i / 2] >> i % 2 * 16);
    return bfloat16 ? bfloat16_bits_to_float(bits) : half_bits_to_float(bits);
  };
  float a[size][size];
  float b[size][columns];
  float d[size][columns] = {};
  const auto at = [](auto& matrix, Place place) -> float& {
    return matrix[place.row][place.column];
  };
  for (int lane = 0; lane < Lanes; ++lane) {
    for (int i = 0; i < size * size / Lanes; ++i)
      at(a, Layout::a(lane, i)) = element(lanes[lane]->a, i);
    for (int i = 0; i < size * columns / Lanes; ++i)
      at(b, Layout::b(lane, i)) = element(lanes[lane]->b, i);
  }
  for (int row = 0; row < size; ++row) {
    for (int k = 0; k < size; ++k) {
      for (int column = 0; column < columns; ++column) d[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < Lanes; ++lane) {
    for (int i = 0; i < size * columns / Lanes; ++i) lanes[lane]->d[i] += at(d, Layout::d(lane, i));
  }
}

}  // namespace

void multiply_warp(std::span<const Fragments* const> lanes) {
  if (lanes[0]->bfloat16 && card().capability < 80) fault("this card has no bfloat16 tiles");
  if (lanes.size() == 32) return multiply<Mma, 32>(lanes);
  multiply<Mfma, 64>(lanes);
}

float bfloat16_bits_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

float half_bits_to_float(uint16_t bits) {
  const uint32_t rest = bits & 0x7FFFU;
  float size = std::bit_cast<float>((rest << 13) + (112U << 23));
  if (rest < 0x400) size = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= 0x7C00) size = rest == 0x7C00 ? INFINITY : NAN;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(size) | (bits & 0x8000U) << 16);
}

uint16_t float_to_half_bits(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (size >= 65520) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
  const uint32_t bits = std::bit_cast<uint32_t>(size) - (112U << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

}  // namespace emulator
