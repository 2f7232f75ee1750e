#pragma once

// Cuts a Product into register tiles. Tiles are written once over a struct `Simd` that wraps an
// instruction set; portable.cpp has the plainest. A tile's shape never changes the order of a sum.

#include "backends/cpu/products/products.h"
#include "backends/cpu/unroll.h"

namespace treadle::cpu {

// Which part of a Product a tile computes. Meanwhile it prefetches `prefetch_step` bytes for each
// line that it reads.
struct Tile {
  int64_t row;
  int64_t panel;
  const std::byte* prefetch;
  int64_t prefetch_step;
};

template <class Simd, int TileRows, int Panels>
struct TileShape {
  static constexpr int per_panel = panel_width / Simd::lanes;
  static constexpr int vectors = Panels * per_panel;
  using Totals = typename Simd::Floats[TileRows][vectors];

  // Where a vector's part of 16 consecutive elements of its panel is.
  static const std::byte* at(const std::byte* first, int64_t panel_bytes, int vector,
                             int64_t element_bytes = 4) {
    return first + vector / per_panel * panel_bytes +
           vector % per_panel * Simd::lanes * element_bytes;
  }

  static void prefetch(const std::byte*& line, int64_t step, int64_t panel_bytes) {
    TREADLE_UNROLL for (int panel = 0; panel < Panels; ++panel) {
      __builtin_prefetch(line + panel * panel_bytes, 0, TileRows <= 2 ? 3 : 2);
    }
    line += step;
  }

  // A tall tile is as fast as its instructions can be issued. One with little to prefetch does so
  // in batches, outside its inner loop.
  static bool prefetches_in_batches(const Tile& tile) {
    return TileRows >= 4 && tile.prefetch_step <= 8;
  }

  static void prefetch_batch(Tile& tile, int64_t lines_read, int64_t panel_bytes) {
    const std::byte* line = tile.prefetch;
    tile.prefetch += lines_read * tile.prefetch_step;
    while (line < tile.prefetch) prefetch(line, line_bytes, panel_bytes);
  }

  [[gnu::always_inline]] static void store(const Totals& totals, const Product& product,
                                           const Tile& tile) {
    const int64_t stride = product.sum_stride;
    float* output = product.sums + tile.row * stride + tile.panel * panel_width;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < vectors; ++v) {
        Simd::store(totals[row][v], output + row * stride + v * Simd::lanes);
      }
    }
  }
};

// Covers a Product with tiles. Low tiles take several panels at once, which keeps several memory
// streams going.
template <class Simd, template <class, class, int, int> class Kernel, class Weights, int MaxRows>
class Tiling {
 public:
  static constexpr ProductKernel kernel() {
    return {&run, MaxRows, Simd::panels_per_tile(MaxRows)};
  }

 private:
  static void run(const Product& product) {
    for (int64_t row = 0; row < product.rows; row += MaxRows) run_rows<MaxRows>(product, row);
  }

  template <int TileRows>
  static void run_rows(const Product& product, int64_t row) {
    if constexpr (TileRows > 1) {
      if (product.rows - row < TileRows) return run_rows<TileRows - 1>(product, row);
    }
    run_panels<TileRows, Simd::panels_per_tile(TileRows)>(product, row, 0);
  }

  template <int TileRows, int Panels>
  static void run_panels(const Product& product, int64_t row, int64_t panel) {
    for (; panel + Panels <= product.panel_count; panel += Panels) {
      const std::byte* ahead =
          product.panels + panel * product.panel_bytes + product.prefetch_distance;
      Kernel<Simd, Weights, TileRows, Panels>::run(product,
                                                   {row, panel, ahead, product.prefetch_step});
    }
    // Only a single row, whose speed is the memory's, is worth a tile of every width.
    if constexpr (Panels > 1)
      run_panels<TileRows, TileRows == 1 ? Panels - 1 : 1>(product, row, panel);
  }
};

}  // namespace treadle::cpu
