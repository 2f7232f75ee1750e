#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include "backends/cpu/products/kernels.h"
#include "backends/cpu/products/pin.h"

namespace treadle::cpu {
namespace {

struct Avx2 {
  using Floats = __m256;
  using Doubles = __m256d;
  // Not __m256i, whose lanes are 64-bit: GCC would keep two copies of each sum.
  using Ints = int32_t __attribute__((vector_size(32)));

  static constexpr int lanes = 8;
  static constexpr IntegerTileRows integer_tile_rows{5, 5, 5};
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int rows) { return rows <= 2 ? 4 / rows : 1; }

  static Floats load_floats(const std::byte* from) {
    return _mm256_load_ps(reinterpret_cast<const float*>(from));
  }
  static Ints load_ints(const std::byte* from) { return Ints(load_floats(from)); }
  static Floats load_float16(const std::byte* from) { return _mm256_cvtph_ps(load_half(from)); }
  static Floats load_bfloat16(const std::byte* from) {
    return Floats(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_half(from)), 16));
  }
  static void store(Floats values, float* to) { _mm256_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm256_set1_ps(value); }
  static Ints splat(int32_t value) { return Ints(_mm256_set1_epi32(value)); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) {
    return _mm256_fmadd_pd(a, b, sum);
  }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  static Ints multiply_low_halves(Ints a, Ints b) {
    return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
  static Ints levels_of(Ints nibbles) {
    const __m256i levels = _mm256_broadcastsi128_si256(load_half(int4_levels));
    return Ints(_mm256_shuffle_epi8(levels, __m256i(nibbles)));
  }
  static Ints dot_add_halves(Ints inputs, Ints weights, Ints sums) {
    sums += Ints(_mm256_madd_epi16(__m256i(inputs), __m256i(weights)));
    TREADLE_PIN(sums);
    return sums;
  }
  static Ints dot_add_bytes(Ints inputs, Ints weights, Ints more_inputs, Ints more_weights,
                            Ints sums) {
    const __m256i quads =
        _mm256_add_epi16(_mm256_maddubs_epi16(__m256i(inputs), __m256i(weights)),
                         _mm256_maddubs_epi16(__m256i(more_inputs), __m256i(more_weights)));
    return dot_add_halves(Ints(quads), Ints(_mm256_set1_epi16(1)), sums);
  }

 private:
  static __m128i load_half(const void* from) {
    return _mm_load_si128(static_cast<const __m128i*>(from));
  }
};

}  // namespace
}  // namespace treadle::cpu
