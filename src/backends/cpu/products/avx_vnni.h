#pragma once

// Include the intrinsics first: the real ones, or an emulation.

#include <type_traits>

#include "backends/cpu/products/avx2.h"

namespace treadle::cpu {
namespace {

struct AvxVnni : Avx2 {
  static constexpr IntegerTileRows integer_tile_rows{5, 5, 4};

  static Ints dot_add_halves(Ints inputs, Ints weights, Ints sums) {
    sums = Ints(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(inputs), __m256i(weights)));
    TREADLE_PIN(sums);
    return sums;
  }
  static Ints dot_add_bytes(Ints inputs, Ints weights, Ints more_inputs, Ints more_weights,
                            Ints sums) {
    const __m256i some = _mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(inputs), __m256i(weights));
    sums = Ints(_mm256_dpbusd_avx_epi32(some, __m256i(more_inputs), __m256i(more_weights)));
    TREADLE_PIN(sums);
    return sums;
  }
};

// A dot product takes five cycles and two start in each, so a tile with few sums would mostly wait
// for them. These steps start from zero instead, and reach their sum by a one-cycle addition.
template <class Weights>
struct UnchainedSteps : Weights {
  using Words = typename Weights::Words;

  static auto dot_add(Words inputs, Words weights, AvxVnni::Ints sums) {
    sums += Weights::dot_add(inputs, weights, AvxVnni::Ints{});
    TREADLE_PIN(sums);
    return sums;
  }
};

template <class Simd, class Weights, int TileRows, int Panels>
using AvxVnniTile =
    IntegerTile<Simd,
                std::conditional_t<TileRows * Panels * 2 < 8, UnchainedSteps<Weights>, Weights>,
                TileRows, Panels>;

}  // namespace
}  // namespace treadle::cpu
