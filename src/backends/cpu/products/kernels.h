#pragma once

#include "backends/cpu/products/float_tile.h"
#include "backends/cpu/products/general_tile.h"
#include "backends/cpu/products/integer_tile.h"

namespace treadle::cpu {

// The tallest tiles whose sums stay in registers.
struct IntegerTileRows {
  int int16;
  int int8;
  int int4;
};

// Every weight type's kernel for one instruction set. `Simd` must be in an unnamed namespace, even
// in a header, so that the linker never takes one file's code for another's.
template <class Simd, template <class, class, int, int> class Integers = IntegerTile>
constexpr ProductKernels product_kernels() {
  constexpr int float_rows = 6;
  constexpr IntegerTileRows rows = Simd::integer_tile_rows;
  return {Tiling<Simd, FloatTile, Float32Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, FloatTile, Float16Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, FloatTile, Bfloat16Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, Integers, Int16Weights<Simd>, rows.int16>::kernel(),
          Tiling<Simd, Integers, Int8Weights<Simd>, rows.int8>::kernel(),
          Tiling<Simd, Integers, Int4Weights<Simd>, rows.int4>::kernel(),
          Simd::signed_activations};
}

}  // namespace treadle::cpu
