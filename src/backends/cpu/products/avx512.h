#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include "backends/cpu/products/tiles.h"

namespace treadle::cpu {

template <bool Vnni>
struct Avx512 {
  using Floats = __m512;
  // Not __m512i, whose lanes are 64-bit: GCC would keep two copies of each sum.
  using Ints = int32_t __attribute__((vector_size(64)));

  static constexpr int lanes = 16;
  static constexpr int int8_tile_rows = Vnni ? 6 : 5;
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int /*rows*/) { return 4; }

  static Floats load_floats(const std::byte* from) { return _mm512_load_ps(from); }
  static Ints load_ints(const std::byte* from) { return Ints(_mm512_load_si512(from)); }
  static void store(Floats values, float* to) { _mm512_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm512_set1_ps(value); }
  static Ints splat(int32_t value) { return Ints(_mm512_set1_epi32(value)); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  static Ints multiply_low_halves(Ints a, Ints b) {
    return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }
  static Ints dot_add(Ints activations, Ints weights, Ints sums) {
    if constexpr (Vnni) {
      sums = Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(activations), __m512i(weights)));
    } else {
      const __m512i pairs = _mm512_maddubs_epi16(__m512i(activations), __m512i(weights));
      sums += Ints(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
    }
#ifdef __AVX512F__
    // Left free, GCC does all of a tile's multiplications first, and then spills the sums.
    asm volatile("" : "+v"(sums));
#endif
    return sums;
  }
};

}  // namespace treadle::cpu
