#pragma once

// A block's sums are exact integers, which are then scaled and added up in float32.

#include "backends/cpu/products/tiling.h"

namespace treadle::cpu {

// One step of activations or of weights, as two vectors of words.
template <class Simd>
struct StepWords {
  typename Simd::Ints first;
  typename Simd::Ints second;
};

template <class Simd>
struct Int8Weights {
  using Words = StepWords<Simd>;
  static constexpr IntegerFormat format = int8_format;
  static constexpr bool zero_points = true;

  static Words load(const std::byte* from) {
    return {Simd::load_ints(from), Simd::load_ints(from + line_bytes)};
  }
  static auto dot_add(Words inputs, Words weights, typename Simd::Ints sums) {
    return Simd::dot_add_bytes(inputs.first, weights.first, inputs.second, weights.second, sums);
  }
};

template <class Simd>
struct Int4Weights : Int8Weights<Simd> {
  static constexpr IntegerFormat format = int4_format;

  static StepWords<Simd> load(const std::byte* from) {
    const auto nibbles = Simd::load_ints(from);
    return {Simd::levels_of(nibbles & 0x0F0F0F0F), Simd::levels_of(nibbles >> 4 & 0x0F0F0F0F)};
  }
};

template <class Simd>
struct Int16Weights : Int8Weights<Simd> {
  using Words = StepWords<Simd>;
  static constexpr IntegerFormat format = int16_format;
  static constexpr bool zero_points = false;

  static auto dot_add(Words inputs, Words weights, typename Simd::Ints sums) {
    sums = Simd::dot_add_halves(inputs.first, weights.first, sums);
    return Simd::dot_add_halves(inputs.second, weights.second, sums);
  }
};

template <class Simd, class Weights, int TileRows, int Panels>
struct IntegerTile {
  using Shape = TileShape<Simd, TileRows, Panels>;
  using Sums = typename Simd::Ints[TileRows][Shape::vectors];
  using Totals = typename Shape::Totals;
  static constexpr IntegerFormat format = Weights::format;
  static constexpr int64_t block_steps = format.block_inputs / format.step_inputs;

  static void run(const Product& product, Tile tile) {
    Shape::prefetches_in_batches(tile) ? multiply<true>(product, tile)
                                       : multiply<false>(product, tile);
  }

  template <bool Batches>
  [[gnu::noinline]] static void multiply(const Product& product, Tile tile) {
    Totals totals;
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < Shape::vectors; ++v) {
        totals[row][v] = Simd::splat(product.row_offsets[tile.row + row]);
      }
    }
    const std::byte* inputs = product.inputs + tile.row * product.input_stride;
    const std::byte* line = product.panels + tile.panel * product.panel_bytes;
    const ActivationBlock* block = product.blocks + tile.row * product.blocks_per_row;
    for (int64_t left = product.depth / format.step_inputs; left > 0; left -= block_steps) {
      const std::byte* header = line;
      line += line_bytes;
      Shape::prefetch_batch(tile, Batches ? 1 + block_steps * format.step_lines : 1,
                            product.panel_bytes);
      Sums sums = {};
      if constexpr (Weights::zero_points) start_block(product, header, block, sums);
      const std::byte* end = inputs + 8 * (left < block_steps ? left : block_steps);
      do {
        TREADLE_UNROLL for (int done = 0; !Batches && done < format.step_lines; ++done) {
          Shape::prefetch(tile.prefetch, tile.prefetch_step, product.panel_bytes);
        }
        add_step(product, line, inputs, sums);
        line += format.step_lines * line_bytes;
        inputs += 8;
      } while (inputs != end);
      finish_block(product, header, block++, sums, totals);
    }
    Shape::store(totals, product, tile);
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

  [[gnu::always_inline]] static auto splat_word(const std::byte* from) {
    int32_t word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return Simd::splat(word);
  }

  [[gnu::always_inline]] static void add_step(const Product& product, const std::byte* line,
                                              const std::byte* inputs, Sums& sums) {
    // Either the rows' words or the vectors' stay in registers, whichever are fewer.
    constexpr bool hold_rows = TileRows < Shape::vectors;
    StepWords<Simd> words[TileRows];
    StepWords<Simd> weights[Shape::vectors];
    TREADLE_UNROLL for (int index = 0; index < TileRows * Shape::vectors; ++index) {
      const int row = hold_rows ? index % TileRows : index / Shape::vectors;
      const int v = hold_rows ? index / TileRows : index % Shape::vectors;
      const std::byte* step = inputs + row * product.input_stride;
      if (v == 0) words[row] = {splat_word(step), splat_word(step + 4)};
      if (row == 0) weights[v] = Weights::load(Shape::at(line, product.panel_bytes, v));
      sums[row][v] = Weights::dot_add(words[row], weights[v], sums[row][v]);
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

}  // namespace treadle::cpu
