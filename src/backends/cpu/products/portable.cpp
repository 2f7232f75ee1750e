// Products for any CPU, on the compiler's generic vectors.

#include "backends/cpu/products/tiles.h"

namespace treadle::cpu {
namespace {

struct Portable {
  using Floats = float __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));

  static constexpr int lanes = 4;
  static constexpr int int8_tile_rows = 2;
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int /*rows*/) { return 1; }

  static Floats load_floats(const std::byte* from) { return Floats(load_ints(from)); }
  static Ints load_ints(const std::byte* from) {
    Ints values;
    __builtin_memcpy(&values, from, sizeof values);
    return values;
  }
  static void store(Floats values, float* to) { __builtin_memcpy(to, &values, sizeof values); }
  static Floats splat(float value) { return Floats{value, value, value, value}; }
  static Ints splat(int32_t value) { return Ints{value, value, value, value}; }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return a * b + sum; }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  // Each word's high half, read as a bfloat16.
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  // The products of the words' low halves, read as int16. The high halves of `a` are zero.
  static Ints multiply_low_halves(Ints a, Ints b) { return low_halves(a) * low_halves(b); }

  // Adds to each sum the dot product of its word's four activations and four weights.
  static Ints dot_add(Ints activations, Ints weights, Ints sums) {
    const auto bytes = UnsignedHalves(activations);
    const Halves even = Halves(bytes & 255) * (Halves(UnsignedHalves(weights) << 8) >> 8);
    const Halves odd = Halves(bytes >> 8) * (Halves(weights) >> 8);
    const auto pairs = Ints(even + odd);
    return sums + low_halves(pairs) + (pairs >> 16);
  }

 private:
  using Halves = int16_t __attribute__((vector_size(16)));
  using UnsignedHalves = uint16_t __attribute__((vector_size(16)));
  using UnsignedInts = uint32_t __attribute__((vector_size(16)));

  static Ints low_halves(Ints words) { return Ints(UnsignedInts(words) << 16) >> 16; }
};

}  // namespace

const ProductKernels portable_products = product_kernels<Portable>();

}  // namespace treadle::cpu
