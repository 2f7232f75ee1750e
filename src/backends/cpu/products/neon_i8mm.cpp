// `smmla` multiplies 2 rows by 2 outputs over 8 inputs, twice the work of a dot product.

#if defined(TREADLE_BUILDS_NEON_I8MM)

#include <type_traits>

#include "backends/cpu/products/neon_dot.h"

namespace treadle::cpu {
namespace {

struct NeonI8mm : NeonDot {
  static constexpr IntegerTileRows integer_tile_rows{NeonDot::integer_tile_rows.int16, 6, 4};
};

// One panel by pairs of rows; an odd last row is paired with itself. A block's sums are those of
// IntegerTile, which also scales them, so a row's result is the same in either tile.
template <class Simd, class Weights, int TileRows>
struct PairedTile {
  using Row = IntegerTile<Simd, Weights, 1, 1>;
  using Shape = typename Row::Shape;
  static constexpr int pairs = (TileRows + 1) / 2;
  // Each vector is two outputs of a pair's first row, and then the same two of its second.
  using Sums = int32x4_t[pairs][Shape::vectors][2];
  using Totals = typename Row::Totals[TileRows];

  [[gnu::noinline]] static void run(const Product& product, Tile tile) {
    Totals totals;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      for (auto& total : totals[row][0]) total = Simd::splat(product.row_offsets[tile.row + row]);
    }
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* line = product.panels + tile.panel * product.panel_bytes;
    const ActivationBlock* block = product.blocks + tile.row * product.blocks_per_row;
    const std::byte* const row_end = inputs + product.depth;
    while (inputs < row_end) {
      const std::byte* header = line;
      line += line_bytes;
      Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
      Sums sums = {};
      constexpr IntegerFormat format = Weights::format;
      const std::byte* end =
          row_end - inputs < format.block_inputs ? row_end : inputs + format.block_inputs;
      for (; inputs < end; line += format.step_lines * line_bytes, inputs += 8) {
        TREADLE_UNROLL for (int done = 0; done < format.step_lines; ++done) {
          Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
        }
        add_step(product, line, inputs, sums);
      }
      finish_block(product, header, block++, sums, totals);
    }
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row, ++tile.row) {
      Shape::store(totals[row], product, tile);
    }
  }

  [[gnu::always_inline]] static void add_step(const Product& product, const std::byte* line,
                                              const std::byte* inputs, Sums& sums) {
    const auto load_row = [&](int row) {
      return vld1_s8(reinterpret_cast<const int8_t*>(inputs + row * product.input_stride));
    };
    int8x16_t rows[pairs];
    TREADLE_UNROLL for (int row = 0; row < TileRows; row += 2) {
      rows[row / 2] = vcombine_s8(load_row(row), load_row(row + 1 < TileRows ? row + 1 : row));
    }
    TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
      const auto words = Weights::load(Shape::at(line, product.panel_bytes, v));
      const int32x4_t outputs[2]{vzip1q_s32(words.first, words.second),
                                 vzip2q_s32(words.first, words.second)};
      TREADLE_UNROLL for (int half = 0; half < 2; ++half) {
        TREADLE_UNROLL for (int pair = 0; pair < pairs; ++pair) {
          int32x4_t& sum = sums[pair][v][half];
          sum = vmmlaq_s32(sum, rows[pair], int8x16_t(outputs[half]));
        }
      }
    }
  }

  [[gnu::always_inline]] static void finish_block(const Product& product, const std::byte* header,
                                                  const ActivationBlock* block, const Sums& sums,
                                                  Totals& totals) {
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row, block += product.blocks_per_row) {
      typename Row::Sums row_sums;
      Row::start_block(product, header, block, row_sums);
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        const auto low = int64x2_t(sums[row / 2][v][0]);
        const auto high = int64x2_t(sums[row / 2][v][1]);
        row_sums[0][v] += int32x4_t(row % 2 == 0 ? vzip1q_s64(low, high) : vzip2q_s64(low, high));
      }
      Row::finish_block(product, header, block, row_sums, totals[row]);
    }
  }
};

template <class Simd, class Weights, int TileRows, int Panels>
using I8mmTile =
    std::conditional_t<(Weights::format.step_inputs == 8 && TileRows > 1 && Panels == 1),
                       PairedTile<Simd, Weights, TileRows>,
                       IntegerTile<Simd, Weights, TileRows, Panels>>;

}  // namespace

const ProductKernels neon_i8mm_products = product_kernels<NeonI8mm, I8mmTile>();

}  // namespace treadle::cpu

#endif
