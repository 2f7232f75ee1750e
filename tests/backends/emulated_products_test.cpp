// The AVX-VNNI, AVX-512 and AMX kernels through SIMDe and a model of AMX, so that they are tested
// on CPUs that lack them.

#include <gtest/gtest.h>
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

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
#define __m256 simde__m256
#define __m256d simde__m256d
#define __m256i simde__m256i
#define __m512 simde__m512
#define __m512d simde__m512d
#define __m512i simde__m512i
#define _mm_load_si128 simde_mm_load_si128
#define _mm256_add_epi16 simde_mm256_add_epi16
#define _mm256_broadcastsi128_si256 simde_mm256_broadcastsi128_si256
#define _mm256_cvtepu16_epi32 simde_mm256_cvtepu16_epi32
#define _mm256_cvtph_ps simde_mm256_cvtph_ps
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm256_fmadd_pd simde_mm256_fmadd_pd
#define _mm256_fmadd_ps simde_mm256_fmadd_ps
#define _mm256_load_ps simde_mm256_load_ps
#define _mm256_load_si256 simde_mm256_load_si256
#define _mm256_madd_epi16 simde_mm256_madd_epi16
#define _mm256_maddubs_epi16 simde_mm256_maddubs_epi16
#define _mm256_set1_epi16 simde_mm256_set1_epi16
#define _mm256_set1_epi32 simde_mm256_set1_epi32
#define _mm256_set1_ps simde_mm256_set1_ps
#define _mm256_shuffle_epi8 simde_mm256_shuffle_epi8
#define _mm256_slli_epi32 simde_mm256_slli_epi32
#define _mm256_storeu_ps simde_mm256_storeu_ps
#define _mm512_add_epi16 simde_mm512_add_epi16
#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_fmadd_pd simde_mm512_fmadd_pd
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

#include "backends/amx_model.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/products/avx512.h"
#include "backends/cpu/products/avx_vnni.h"
#include "backends/gemm_check.h"
#include "backends/product_check.h"

namespace treadle {
namespace {

using testing::AmxModel;
using testing::check_products;

TEST(EmulatedProducts, AvxVnniMatchesScalarSums) {
  EXPECT_EQ(check_products(cpu::product_kernels<cpu::AvxVnni, cpu::AvxVnniTile>()), "");
}

TEST(EmulatedProducts, Avx512MatchesScalarSums) {
  EXPECT_EQ(check_products(cpu::product_kernels<cpu::Avx512<false>>()), "");
}

TEST(EmulatedProducts, Avx512VnniMatchesScalarSums) {
  EXPECT_EQ(check_products(cpu::product_kernels<cpu::Avx512<true>>()), "");
}

TEST(EmulatedProducts, Avx512GeneralProductsMatchPlainSums) {
  static constexpr cpu::GeneralKernels general = cpu::general_kernels<cpu::Avx512<false>>();
  cpu::Isa emulated = cpu::available_isas().front();
  emulated.general = &general;
  cpu::use_isa(emulated);
  testing::check_gemm();
  cpu::use_isa(cpu::available_isas().front());
}

class EmulatedAmx : public ::testing::Test {
 protected:
  void SetUp() override {
    AmxModel::permission = true;
    AmxModel::multiplications = 0;
    AmxModel::release();
  }

  static constexpr cpu::ProductKernels kernels = cpu::amx_kernels<cpu::Avx512<true>, AmxModel>();
};

TEST_F(EmulatedAmx, MatchesScalarSumsAndReleasesItsRegisters) {
  EXPECT_EQ(check_products(kernels), "");
  EXPECT_GT(AmxModel::multiplications, 0);
  EXPECT_EQ(AmxModel::shapes.palette, 0);
}

TEST_F(EmulatedAmx, RestoresAnotherLibrarysConfiguration) {
  const cpu::AmxConfiguration theirs{1, 0, {}, {12}, {3}};
  AmxModel::configure(theirs);
  EXPECT_EQ(check_products(kernels), "");
  EXPECT_EQ(std::memcmp(&AmxModel::shapes, &theirs, sizeof theirs), 0);
}

TEST_F(EmulatedAmx, FallsBackOnVectorsWithoutPermission) {
  AmxModel::permission = false;
  EXPECT_EQ(check_products(kernels), "");
}

}  // namespace
}  // namespace treadle
