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

  static void run(const Product& product, Tile tile) {
    Shape::prefetches_in_batches(tile) ? multiply<true>(product, tile)
                                       : multiply<false>(product, tile);
  }

  template <bool Batches>
  [[gnu::noinline]] static void multiply(const Product& product, Tile tile) {
    constexpr int64_t batch_inputs = 32;
    typename Shape::Totals sums = {};
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* from = product.panels + tile.panel * product.panel_bytes;
    int64_t left = product.depth;
    for (; Batches && left >= batch_inputs; left -= batch_inputs) {
      Shape::prefetch_batch(tile, batch_inputs * input_bytes / line_bytes, product.panel_bytes);
      _Pragma("GCC unroll 8") for (int64_t i = 0; i < batch_inputs; ++i) {
        add_input(product, from, inputs, sums);
      }
    }
    const int64_t step = (tile.prefetch_step * input_bytes + line_bytes - 1) / line_bytes;
    for (; left > 0; --left) {
      Shape::prefetch(tile.prefetch, step, product.panel_bytes);
      add_input(product, from, inputs, sums);
    }
    Shape::store(sums, product, tile);
  }

  // Moves both pointers on to the next input.
  [[gnu::always_inline]] static void add_input(const Product& product, const std::byte*& from,
                                               const std::byte*& inputs,
                                               typename Shape::Totals& sums) {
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
    from += input_bytes;
    inputs += sizeof(float);
  }
};

}  // namespace treadle::cpu
