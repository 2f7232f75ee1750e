#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include "backends/cpu/products/kernels.h"
#include "backends/cpu/products/pin.h"

namespace treadle::cpu {
namespace {

template <bool Vnni>
struct Avx512 {
  using Floats = __m512;
  using Doubles = __m512d;
  // Not __m512i, whose lanes are 64-bit: GCC would keep two copies of each sum.
  using Ints = int32_t __attribute__((vector_size(64)));

  static constexpr int lanes = 16;
  static constexpr IntegerTileRows integer_tile_rows{5, Vnni ? 5 : 4, Vnni ? 5 : 4};
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int /*rows*/) { return 4; }

  static Floats load_floats(const std::byte* from) { return _mm512_load_ps(from); }
  static Ints load_ints(const std::byte* from) { return Ints(_mm512_load_si512(from)); }
  static Floats load_float16(const std::byte* from) { return _mm512_cvtph_ps(load_half(from)); }
  static Floats load_bfloat16(const std::byte* from) {
    return Floats(Ints(_mm512_cvtepu16_epi32(load_half(from))) << 16);
  }
  static void store(Floats values, float* to) { _mm512_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm512_set1_ps(value); }
  static Ints splat(int32_t value) { return Ints(_mm512_set1_epi32(value)); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) {
    return _mm512_fmadd_pd(a, b, sum);
  }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  static Ints multiply_low_halves(Ints a, Ints b) {
    return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }
  static Ints levels_of(Ints nibbles) {
    const __m128i levels = _mm_load_si128(reinterpret_cast<const __m128i*>(int4_levels));
    return Ints(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(levels), __m512i(nibbles)));
  }
  static Ints dot_add_halves(Ints inputs, Ints weights, Ints sums) {
    if constexpr (Vnni) {
      sums = Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights)));
    } else {
      sums += Ints(_mm512_madd_epi16(__m512i(inputs), __m512i(weights)));
    }
    TREADLE_PIN(sums);
    return sums;
  }
  static Ints dot_add_bytes(Ints inputs, Ints weights, Ints more_inputs, Ints more_weights,
                            Ints sums) {
    if constexpr (Vnni) {
      const __m512i some = _mm512_dpbusd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights));
      sums = Ints(_mm512_dpbusd_epi32(some, __m512i(more_inputs), __m512i(more_weights)));
      TREADLE_PIN(sums);
      return sums;
    } else {
      const __m512i quads =
          _mm512_add_epi16(_mm512_maddubs_epi16(__m512i(inputs), __m512i(weights)),
                           _mm512_maddubs_epi16(__m512i(more_inputs), __m512i(more_weights)));
      return dot_add_halves(Ints(quads), Ints(_mm512_set1_epi16(1)), sums);
    }
  }

 private:
  static __m256i load_half(const std::byte* from) {
    return _mm256_load_si256(reinterpret_cast<const __m256i*>(from));
  }
};

}  // namespace
}  // namespace treadle::cpu
