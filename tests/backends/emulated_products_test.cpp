// The AVX-512 kernels through SIMDe, so that they are tested on CPUs that lack them.

#include <gtest/gtest.h>
#include <simde/x86/avx512.h>

#include <cstring>

#include "core/float16.h"

namespace {

// SIMDe 0.7.4 lacks the two conversions from 16 bits.
template <class Vector, class Convert>
Vector widen_each(simde__m256i halves, Convert convert) {
  uint16_t narrow[16];
  decltype(convert(0)) wide[16];
  std::memcpy(narrow, &halves, sizeof narrow);
  for (int i = 0; i < 16; ++i) wide[i] = convert(narrow[i]);
  Vector vector;
  std::memcpy(&vector, wide, sizeof vector);
  return vector;
}

}  // namespace

#define _mm512_cvtph_ps(halves) widen_each<simde__m512>(halves, treadle::float16_to_float)
#define _mm512_cvtepu16_epi32(halves) \
  widen_each<simde__m512i>(halves, [](uint16_t half) { return uint32_t{half}; })

// SIMDe's own aliases clash with Clang's headers, and one has the wrong arguments.
#define __m128i simde__m128i
#define __m256i simde__m256i
#define __m512 simde__m512
#define __m512i simde__m512i
#define _mm_load_si128 simde_mm_load_si128
#define _mm256_load_si256 simde_mm256_load_si256
#define _mm512_add_epi16 simde_mm512_add_epi16
#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_load_ps simde_mm512_load_ps
#define _mm512_load_si512 simde_mm512_load_si512
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_set1_ps simde_mm512_set1_ps
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8
#define _mm512_storeu_ps simde_mm512_storeu_ps

#include "backends/cpu/products/avx512.h"
#include "backends/product_check.h"

namespace treadle {
namespace {

// A type of its own, so that the linker can't swap in the real kernels.
template <bool Vnni>
struct Emulated : cpu::Avx512<Vnni> {};

TEST(EmulatedProducts, Avx512MatchesScalarSums) {
  EXPECT_EQ(testing::check_products(cpu::product_kernels<Emulated<false>>()), "");
}

TEST(EmulatedProducts, Avx512VnniMatchesScalarSums) {
  EXPECT_EQ(testing::check_products(cpu::product_kernels<Emulated<true>>()), "");
}

}  // namespace
}  // namespace treadle
