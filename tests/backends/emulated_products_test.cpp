// The AVX-512 kernels through SIMDe, so that they are tested on CPUs that lack them.

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <gtest/gtest.h>
#include <simde/x86/avx512.h>

// SIMDe 0.7.4 gives this alias the masked form's arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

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
