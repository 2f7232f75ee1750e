#pragma once

// The register tiles of the packed products, written once over a struct `Simd` that wraps an
// instruction set; portable.cpp has the plainest. A tile's shape never changes the order of a sum.

#include "backends/cpu/products/products.h"
#include "backends/cpu/unroll.h"

namespace treadle::cpu {

// Which part of a Product a tile computes. Meanwhile it prefetches its share of the next panels:
// `prefetch_step` bytes for each 64 that it reads.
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

  // Where a vector's part of a 64-byte line of its panel is.
  static const std::byte* at(const std::byte* line, int64_t panel_bytes, int vector) {
    return line + vector / per_panel * panel_bytes + vector % per_panel * Simd::lanes * 4;
  }

  static void prefetch(const std::byte*& line, int64_t step, int64_t panel_bytes) {
    TREADLE_UNROLL for (int panel = 0; panel < Panels; ++panel) {
      __builtin_prefetch(line + panel * panel_bytes, 0, 2);
    }
    line += step;
  }
};

template <class Simd, int TileRows, int Panels>
struct Float32Tile : TileShape<Simd, TileRows, Panels> {
  using Shape = TileShape<Simd, TileRows, Panels>;

  [[gnu::noinline]] static void run(const Product& product, Tile tile) {
    typename Simd::Floats sums[TileRows][Shape::vectors] = {};
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* line = product.panels + tile.panel * product.panel_bytes;
    for (const std::byte* end = line + product.depth * 64; line < end; line += 64, inputs += 4) {
      Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
      typename Simd::Floats weights[Shape::vectors];
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        weights[v] = Simd::load_floats(Shape::at(line, product.panel_bytes, v));
      }
      TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
        const auto input =
            Simd::splat(*reinterpret_cast<const float*>(inputs + row * product.input_stride));
        TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
          sums[row][v] = Simd::multiply_add(input, weights[v], sums[row][v]);
        }
      }
    }
    float* output = product.sums + tile.row * product.sum_stride + tile.panel * panel_width;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        Simd::store(sums[row][v], output + row * product.sum_stride + v * Simd::lanes);
      }
    }
  }
};

template <class Simd, int TileRows, int Panels>
struct Int8Tile : TileShape<Simd, TileRows, Panels> {
  using Shape = TileShape<Simd, TileRows, Panels>;
  using Sums = typename Simd::Ints[TileRows][Shape::vectors];
  using Totals = typename Simd::Floats[TileRows][Shape::vectors];

  [[gnu::noinline]] static void run(const Product& product, Tile tile) {
    Totals totals;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        totals[row][v] = Simd::splat(product.row_offsets[tile.row + row]);
      }
    }
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* line = product.panels + tile.panel * product.panel_bytes;
    const ActivationBlock* block = product.blocks + tile.row * product.blocks_per_row;
    for (int64_t left = product.depth; left > 0; left -= int8_block_inputs, ++block) {
      const std::byte* header = line;
      line += int8_header_bytes;
      Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
      Sums sums;
      start_block(product, header, block, sums);
      const std::byte* end = inputs + (left < int8_block_inputs ? left : int8_block_inputs);
      for (; inputs < end; line += 64, inputs += int8_group_inputs) {
        Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
        add_group(product, line, inputs, sums);
      }
      finish_block(product, header, block, sums, totals);
    }
    float* output = product.sums + tile.row * product.sum_stride + tile.panel * panel_width;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        Simd::store(totals[row][v], output + row * product.sum_stride + v * Simd::lanes);
      }
    }
  }

  // Starts each sum at minus the zero point times the sum of the weights.
  [[gnu::always_inline]] static void start_block(const Product& product, const std::byte* header,
                                                 const ActivationBlock* block, Sums& sums) {
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      const auto zero_point = Simd::splat(block[row * product.blocks_per_row].minus_zero_point);
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        sums[row][v] = Simd::multiply_low_halves(
            zero_point, Simd::load_ints(Shape::at(header, product.panel_bytes, v)));
      }
    }
  }

  [[gnu::always_inline]] static void add_group(const Product& product, const std::byte* line,
                                               const std::byte* inputs, Sums& sums) {
    typename Simd::Ints weights[Shape::vectors];
    TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
      weights[v] = Simd::load_ints(Shape::at(line, product.panel_bytes, v));
    }
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      int32_t group = 0;
      __builtin_memcpy(&group, inputs + row * product.input_stride, sizeof group);
      const auto input = Simd::splat(group);
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        sums[row][v] = Simd::dot_add(input, weights[v], sums[row][v]);
      }
    }
  }

  [[gnu::always_inline]] static void finish_block(const Product& product, const std::byte* header,
                                                  const ActivationBlock* block, const Sums& sums,
                                                  Totals& totals) {
    TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
      const auto weight_scale =
          Simd::high_halves(Simd::load_ints(Shape::at(header, product.panel_bytes, v)));
      TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
        const auto scale = weight_scale * Simd::splat(block[row * product.blocks_per_row].scale);
        totals[row][v] = Simd::multiply_add(Simd::to_floats(sums[row][v]), scale, totals[row][v]);
      }
    }
  }
};

// Covers a Product with tiles of nearly equal height. Low tiles take several panels at once, which
// keeps several memory streams going.
template <class Simd, template <class, int, int> class Kernel, int MaxRows>
class Tiling {
 public:
  static void run(const Product& product) {
    const int64_t tiles = (product.rows + MaxRows - 1) / MaxRows;
    const int64_t height = product.rows / tiles;
    const int64_t taller_tiles = product.rows % tiles;
    const int panels = Simd::panels_per_tile(static_cast<int>(height + (taller_tiles > 0)));
    const int64_t step = (64 + tiles - 1) / tiles;
    for (int64_t panel = 0; panel < product.panel_count;) {
      const int width = panel + panels <= product.panel_count ? panels : 1;
      const std::byte* next = product.panels + (panel + width) * product.panel_bytes;
      for (int64_t index = 0, row = 0; index < tiles; ++index) {
        const int64_t rows = height + (index < taller_tiles);
        const std::byte* share = next + index * (product.panel_bytes / tiles);
        run_tile<MaxRows>(product, {row, panel, share, step}, rows, width);
        row += rows;
      }
      panel += width;
    }
  }

 private:
  template <int TileRows>
  static void run_tile(const Product& product, Tile tile, int64_t rows, int width) {
    if constexpr (TileRows > 1) {
      if (rows < TileRows) return run_tile<TileRows - 1>(product, tile, rows, width);
    }
    constexpr int panels = Simd::panels_per_tile(TileRows);
    if (width == panels) return Kernel<Simd, TileRows, panels>::run(product, tile);
    for (int done = 0; done < width; ++done, ++tile.panel) {
      Kernel<Simd, TileRows, 1>::run(product, tile);
    }
  }
};

template <class Simd>
constexpr ProductKernels product_kernels() {
  return {&Tiling<Simd, Float32Tile, float32_tile_rows>::run,
          &Tiling<Simd, Int8Tile, Simd::int8_tile_rows>::run, Simd::int8_tile_rows,
          Simd::signed_activations};
}

}  // namespace treadle::cpu
