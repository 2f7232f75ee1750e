// The AVX-512 kernels through SIMDe, so that they are tested on CPUs that lack them.

#include <gtest/gtest.h>
#include <simde/x86/avx512.h>

// SIMDe 0.7.4's own aliases clash with Clang's headers, and one has the wrong arguments.
#define __m512 simde__m512
#define __m512i simde__m512i
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_load_ps simde_mm512_load_ps
#define _mm512_load_si512 simde_mm512_load_si512
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_set1_ps simde_mm512_set1_ps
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
