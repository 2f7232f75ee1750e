#pragma once

// Cuts a Product into register tiles. Tiles are written once over a struct `Simd` that wraps an
// instruction set; portable.cpp has the plainest. A tile's shape never changes the order of a sum.

#include "backends/cpu/products/products.h"
#include "backends/cpu/unroll.h"

namespace treadle::cpu {

// Which part of a Product a tile computes. Meanwhile it prefetches its share of the next panels:
// `prefetch_step` bytes for each line that it reads.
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
      __builtin_prefetch(line + panel * panel_bytes, 0, 2);
    }
    line += step;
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

// Covers a Product with tiles of nearly equal height. Low tiles take several panels at once, which
// keeps several memory streams going.
template <class Simd, template <class, class, int, int> class Kernel, class Weights, int MaxRows>
class Tiling {
 public:
  static constexpr ProductKernel kernel() { return {&run, MaxRows}; }

 private:
  static void run(const Product& product) {
    const int64_t tiles = (product.rows + MaxRows - 1) / MaxRows;
    const int64_t height = product.rows / tiles;
    const int64_t taller_tiles = product.rows % tiles;
    const int panels = Simd::panels_per_tile(static_cast<int>(height + (taller_tiles > 0)));
    const int64_t step = (line_bytes + tiles - 1) / tiles;
    const int64_t share = product.panel_bytes / tiles;
    for (int64_t panel = 0; panel < product.panel_count;) {
      const int width = panel + panels <= product.panel_count ? panels : 1;
      const std::byte* next = product.panels + (panel + width) * product.panel_bytes;
      for (int64_t index = 0, row = 0; index < tiles; ++index) {
        const int64_t rows = height + (index < taller_tiles);
        run_tile<MaxRows>(product, {row, panel, next + index * share, step}, rows, width);
        row += rows;
      }
      panel += width;
    }
  }

  template <int TileRows>
  static void run_tile(const Product& product, Tile tile, int64_t rows, int width) {
    if constexpr (TileRows > 1) {
      if (rows < TileRows) return run_tile<TileRows - 1>(product, tile, rows, width);
    }
    constexpr int panels = Simd::panels_per_tile(TileRows);
    if (width == panels) return Kernel<Simd, Weights, TileRows, panels>::run(product, tile);
    for (int done = 0; done < width; ++done, ++tile.panel) {
      Kernel<Simd, Weights, TileRows, 1>::run(product, tile);
    }
  }
};

}  // namespace treadle::cpu
