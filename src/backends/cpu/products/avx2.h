#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include "backends/cpu/products/tiles.h"

namespace treadle::cpu {

struct Avx2 {
  using Floats = __m256;
  using Ints = __m256i;

  static constexpr int lanes = 8;
  static constexpr int int8_tile_rows = 5;
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int rows) { return rows <= 2 ? 4 / rows : 1; }

  static Floats load_floats(const std::byte* from) {
    return _mm256_load_ps(reinterpret_cast<const float*>(from));
  }
  static Ints load_ints(const std::byte* from) {
    return _mm256_load_si256(reinterpret_cast<const Ints*>(from));
  }
  static void store(Floats values, float* to) { _mm256_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm256_set1_ps(value); }
  static Ints splat(int32_t value) { return _mm256_set1_epi32(value); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Floats to_floats(Ints values) { return _mm256_cvtepi32_ps(values); }
  static Floats high_halves(Ints words) {
    return _mm256_castsi256_ps(_mm256_and_si256(words, splat(-65536)));
  }
  static Ints multiply_low_halves(Ints a, Ints b) { return _mm256_madd_epi16(a, b); }
  static Ints dot_add(Ints activations, Ints weights, Ints sums) {
    const Ints pairs = _mm256_maddubs_epi16(activations, weights);
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
};

}  // namespace treadle::cpu
