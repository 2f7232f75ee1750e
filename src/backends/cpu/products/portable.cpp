// Products for any CPU, on the compiler's generic vectors.

#include "backends/cpu/products/kernels.h"

namespace treadle::cpu {
namespace {

struct Portable {
  using Floats = float __attribute__((vector_size(16)));
  using Doubles = double __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));

  static constexpr int lanes = 4;
  static constexpr IntegerTileRows integer_tile_rows{2, 2, 2};
  static constexpr bool signed_activations = false;
  static constexpr int panels_per_tile(int /*rows*/) { return 1; }

  static Floats load_floats(const std::byte* from) { return Floats(load_ints(from)); }
  static Ints load_ints(const std::byte* from) {
    Ints values;
    __builtin_memcpy(&values, from, sizeof values);
    return values;
  }
  static Floats load_float16(const std::byte* from) {
    // Moved into a float's fields, a value is too small by the difference of the exponent biases.
    const auto bits = Ints(load_bfloat16(from));
    const Ints fields = (bits & 0x7FFF0000) >> 3;
    const auto finite = Ints(Floats(fields) * 0x1p112F);
    return Floats(finite | ((fields >= 0x0F800000) & 0x7F800000) | (bits & INT32_MIN));
  }
  static Floats load_bfloat16(const std::byte* from) {
    uint16_t __attribute__((vector_size(8))) bits;
    __builtin_memcpy(&bits, from, sizeof bits);
    return Floats(__builtin_convertvector(bits, UnsignedInts) << 16);
  }
  static void store(Floats values, float* to) { __builtin_memcpy(to, &values, sizeof values); }
  static Floats splat(float value) { return Floats{value, value, value, value}; }
  static Ints splat(int32_t value) { return Ints{value, value, value, value}; }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return a * b + sum; }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return a * b + sum; }
  static Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
  // Each word's high half, read as a bfloat16.
  static Floats high_halves(Ints words) { return Floats(words & -65536); }
  // The products of the words' low halves, read as int16. Other instruction sets may
  // need the high halves of `a` to be zero.
  static Ints multiply_low_halves(Ints a, Ints b) { return low_halves(a) * low_halves(b); }

  // Replaces each byte, which is below 16, with that level of int4.
  static Ints levels_of(Ints nibbles) {
    auto bytes = Bytes(nibbles);
    for (int i = 0; i < 16; ++i) bytes[i] = int4_levels[bytes[i]];
    return Ints(bytes);
  }

  // Adds to each sum the dot product of its word's two activations and two weights.
  static Ints dot_add_halves(Ints inputs, Ints weights, Ints sums) {
    return sums + multiply_low_halves(inputs, weights) + (inputs >> 16) * (weights >> 16);
  }

  // The same for two words of four activations and four weights.
  static Ints dot_add_bytes(Ints inputs, Ints weights, Ints more_inputs, Ints more_weights,
                            Ints sums) {
    const auto quads = Ints(pairs(inputs, weights) + pairs(more_inputs, more_weights));
    return sums + low_halves(quads) + (quads >> 16);
  }

 private:
  using Bytes = int8_t __attribute__((vector_size(16)));
  using Halves = uint16_t __attribute__((vector_size(16)));
  using SignedHalves = int16_t __attribute__((vector_size(16)));
  using UnsignedInts = uint32_t __attribute__((vector_size(16)));

  static Ints low_halves(Ints words) { return Ints(UnsignedInts(words) << 16) >> 16; }

  static Halves pairs(Ints inputs, Ints weights) {
    const auto even = Halves(SignedHalves(Halves(weights) << 8) >> 8);
    const auto odd = Halves(SignedHalves(weights) >> 8);
    return (Halves(inputs) & 255) * even + (Halves(inputs) >> 8) * odd;
  }
};

}  // namespace

const ProductKernels portable_products = product_kernels<Portable>();
const GeneralKernels portable_general = general_kernels<Portable>();

}  // namespace treadle::cpu
