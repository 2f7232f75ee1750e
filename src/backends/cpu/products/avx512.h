#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include "backends/cpu/products/tiles.h"

namespace treadle::cpu {

template <bool Vnni>
struct Avx512 {
  using Floats = __m512;
  using Ints = __m512i;

  static constexpr int lanes = 16;
  static constexpr int int8_tile_rows = Vnni ? 6 : 5;
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int /*rows*/) { return 4; }

  static Floats load_floats(const std::byte* from) { return _mm512_load_ps(from); }
  static Ints load_ints(const std::byte* from) { return _mm512_load_si512(from); }
  static void store(Floats values, float* to) { _mm512_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm512_set1_ps(value); }
  static Ints splat(int32_t value) { return _mm512_set1_epi32(value); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Floats to_floats(Ints values) {
    using Words = int32_t __attribute__((vector_size(64)));
    return __builtin_convertvector(Words(values), Floats);
  }
  static Floats high_halves(Ints words) {
    return _mm512_castsi512_ps(_mm512_and_si512(words, splat(-65536)));
  }
  static Ints multiply_low_halves(Ints a, Ints b) { return _mm512_madd_epi16(a, b); }
  static Ints dot_add(Ints activations, Ints weights, Ints sums) {
    if constexpr (Vnni) {
      return _mm512_dpbusd_epi32(sums, activations, weights);
    } else {
      const Ints pairs = _mm512_maddubs_epi16(activations, weights);
      return _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
    }
  }
};

}  // namespace treadle::cpu
