#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/products/tiles.h"

namespace treadle::cpu {
namespace {

struct Avx2 {
  using Floats = __m256;
  // Not __m256i, whose lanes are 64-bit: GCC would keep two copies of each sum.
  using Ints = int32_t __attribute__((vector_size(32)));

  static constexpr int lanes = 8;
  static constexpr int int8_tile_rows = 5;
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int rows) { return rows <= 2 ? 4 / rows : 1; }

  static Floats load_floats(const std::byte* from) {
    return _mm256_load_ps(reinterpret_cast<const float*>(from));
  }
  static Ints load_ints(const std::byte* from) { return Ints(load_floats(from)); }
  static void store(Floats values, float* to) { _mm256_storeu_ps(to, values); }
  static Floats splat(float value) { return _mm256_set1_ps(value); }
  static Ints splat(int32_t value) { return Ints(_mm256_set1_epi32(value)); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  static Ints multiply_low_halves(Ints a, Ints b) {
    return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
  static Ints dot_add(Ints activations, Ints weights, Ints sums) {
    const __m256i pairs = _mm256_maddubs_epi16(__m256i(activations), __m256i(weights));
    sums += Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    // Left free, GCC does all of a tile's multiplications first, and then spills the sums.
    asm volatile("" : "+x"(sums));
    return sums;
  }
};

}  // namespace

const ProductKernels avx2_products = product_kernels<Avx2>();

}  // namespace treadle::cpu

#endif
