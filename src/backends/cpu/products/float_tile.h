#pragma once

// Floating-point weights are widened as they are loaded, and multiplied in float32.

#include "backends/cpu/products/tiling.h"

namespace treadle::cpu {

template <class Simd>
struct Float32Weights {
  static constexpr int64_t bytes = 4;
  static auto load(const std::byte* from) { return Simd::load_floats(from); }
};

template <class Simd>
struct Float16Weights {
  static constexpr int64_t bytes = 2;
  static auto load(const std::byte* from) { return Simd::load_float16(from); }
};

template <class Simd>
struct Bfloat16Weights {
  static constexpr int64_t bytes = 2;
  static auto load(const std::byte* from) { return Simd::load_bfloat16(from); }
};

template <class Simd, class Weights, int TileRows, int Panels>
struct FloatTile {
  using Shape = TileShape<Simd, TileRows, Panels>;
  static constexpr int64_t input_bytes = panel_width * Weights::bytes;

  [[gnu::noinline]] static void run(const Product& product, Tile tile) {
    typename Shape::Totals sums = {};
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* from = product.panels + tile.panel * product.panel_bytes;
    const std::byte* const end = from + product.depth * input_bytes;
    const int64_t step = (tile.prefetch_step * input_bytes + line_bytes - 1) / line_bytes;
    _Pragma("GCC unroll 4") for (; from < end; from += input_bytes, inputs += sizeof(float)) {
      Shape::prefetch(tile.prefetch, step, product.panel_bytes);
      typename Simd::Floats weights[Shape::vectors];
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        weights[v] = Weights::load(Shape::at(from, product.panel_bytes, v, Weights::bytes));
      }
      TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
        const auto input =
            Simd::splat(*reinterpret_cast<const float*>(inputs + row * product.input_stride));
        TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
          sums[row][v] = Simd::multiply_add(input, weights[v], sums[row][v]);
        }
      }
    }
    Shape::store(sums, product, tile);
  }
};

}  // namespace treadle::cpu
