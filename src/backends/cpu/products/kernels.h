#pragma once

#include "backends/cpu/products/float_tile.h"
#include "backends/cpu/products/integer_tile.h"

namespace treadle::cpu {

// Every weight type's kernel for one instruction set.
template <class Simd>
constexpr ProductKernels product_kernels() {
  constexpr int float_rows = 6;
  constexpr int integer_rows = Simd::integer_tile_rows;
  return {Tiling<Simd, FloatTile, Float32Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, FloatTile, Float16Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, FloatTile, Bfloat16Weights<Simd>, float_rows>::kernel(),
          Tiling<Simd, IntegerTile, Int16Weights<Simd>, integer_rows>::kernel(),
          Tiling<Simd, IntegerTile, Int8Weights<Simd>, integer_rows>::kernel(),
          Tiling<Simd, IntegerTile, Int4Weights<Simd>, integer_rows>::kernel(),
          Simd::signed_activations};
}

}  // namespace treadle::cpu
