#pragma once

// int8 and int4 products on AMX, whose tile registers multiply 16 rows by a panel. They give a
// block's exact sums, which IntegerTile then scales, so a row's result is the same as without AMX.
//
// `Amx` wraps the instructions, as amx.cpp does, and `Simd` has 16 lanes.

#include "backends/cpu/products/kernels.h"

namespace treadle::cpu {

// The operand of `ldtilecfg`. Palette 0 means that the registers are not in use.
struct alignas(64) AmxConfiguration {
  uint8_t palette;
  uint8_t start_row;
  uint8_t reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};
static_assert(sizeof(AmxConfiguration) == 64);

template <class Simd, class Amx, class Weights, int VectorTileRows>
class AmxProduct {
 public:
  // Two tiles of rows share each load of weights.
  static constexpr ProductKernel kernel() { return {&run, 2 * tile_rows, 4}; }

 private:
  using Ints = typename Simd::Ints;
  static constexpr IntegerFormat format = Weights::format;
  static constexpr int tile_rows = 16;
  static constexpr int64_t step_bytes = format.step_lines * line_bytes;
  static constexpr int64_t block_steps = format.block_inputs / format.step_inputs;
  static constexpr int64_t block_bytes = line_bytes + block_steps * step_bytes;
  // A register holds at most 64 inputs, so a block of int8 has two parts.
  static constexpr int part_inputs = format.block_inputs < 64 ? format.block_inputs : 64;
  static constexpr int parts = format.block_inputs / part_inputs;
  static_assert(parts <= 2);

  // The registers. They are not renamed, so consecutive pieces take turns with two sets of them.
  static constexpr int sums_register(int turn) { return turn; }
  static constexpr int weights_register(int part) { return 2 + part; }
  static constexpr int inputs_register(int turn, int part) { return 4 + turn * 2 + part; }

  static constexpr AmxConfiguration configuration = [] {
    AmxConfiguration shapes{};
    shapes.palette = 1;
    for (int index = 0; index < 8; ++index) {
      const bool weights = index == weights_register(0) || index == weights_register(1);
      shapes.rows[index] = weights ? part_inputs / 4 : tile_rows;
      shapes.row_bytes[index] = index >= inputs_register(0, 0) ? part_inputs : line_bytes;
    }
    return shapes;
  }();

  // One block of 16 rows and one panel.
  struct Piece {
    int64_t row;
    int64_t panel;
    int64_t block;
  };

  static void run(const Product& product) {
    constexpr auto on_vectors = Tiling<Simd, IntegerTile, Weights, VectorTileRows>::kernel();
    const int64_t rows = product.rows / tile_rows * tile_rows;
    if (rows == 0 || product.depth < format.block_inputs || !Amx::permitted()) {
      return on_vectors.multiply(product);
    }
    // Another library may have configured this thread's registers once, and count on that.
    AmxConfiguration theirs;
    Amx::store_configuration(theirs);
    Amx::configure(configuration);
    AmxProduct(product).multiply(rows);
    theirs.palette == 0 ? Amx::release() : Amx::configure(theirs);

    if (rows == product.rows) return;
    Product rest = product;
    rest.rows -= rows;
    rest.inputs += rows * product.input_stride;
    rest.sums += rows * product.sum_stride;
    rest.blocks += rows * product.blocks_per_row;
    rest.row_offsets += rows;
    on_vectors.multiply(rest);
  }

  explicit AmxProduct(const Product& product) : product_(product) {}

  void multiply(int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t panel = 0; panel < product_.panel_count; ++panel) {
        Simd::store(Simd::splat(product_.row_offsets[row]), totals_of({row, panel, 0}));
      }
    }
    const int64_t whole_blocks = product_.depth / format.block_inputs;
    for (int64_t block = 0; block < whole_blocks; ++block) {
      for (int64_t panel = 0; panel < product_.panel_count; ++panel) {
        load_weights(header_of({0, panel, block}) + line_bytes);
        prefetch(panel, block);
        for (int64_t row = 0; row < rows; row += tile_rows) advance({row, panel, block});
      }
    }
    store(started_ - 1);
    if (started_ >= 2) finish(started_ - 2);
    finish(started_ - 1);
    if (product_.depth % format.block_inputs == 0) return;
    for (int64_t panel = 0; panel < product_.panel_count; ++panel) {
      for (int64_t row = 0; row < rows; row += tile_rows) {
        add_short_block({row, panel, whole_blocks});
      }
    }
  }

  void prefetch(int64_t panel, int64_t block) const {
    const int64_t share = block_bytes / line_bytes * product_.prefetch_step;
    const std::byte* ahead = header_of({0, panel, 0}) + product_.prefetch_distance + block * share;
    for (int64_t at = 0; at < share; at += line_bytes) __builtin_prefetch(ahead + at, 0, 2);
  }

  // The lines of int8 are already what `tdpbusd` reads. Those of int4 are expanded to that.
  static void load_weights(const std::byte* lines) {
    if constexpr (format.step_lines == 1) {
      alignas(64) StepWords<Simd> steps[block_steps];
      TREADLE_UNROLL for (int step = 0; step < block_steps; ++step) {
        steps[step] = Weights::load(lines + step * step_bytes);
      }
      Amx::template load<weights_register(0)>(steps, line_bytes);
    } else {
      Amx::template load<weights_register(0)>(lines, line_bytes);
      Amx::template load<weights_register(1)>(lines + part_inputs * panel_width, line_bytes);
    }
  }

  // Starts a piece, stores the one before it and finishes the one before that, so that neither a
  // store nor the vector code has to wait for what it reads.
  void advance(const Piece& piece) {
    const int64_t index = started_++;
    pieces_[index % 4] = piece;
    index % 2 == 0 ? start<0>(inputs_of(piece)) : start<1>(inputs_of(piece));
    if (index >= 1) store(index - 1);
    if (index >= 2) finish(index - 2);
  }

  template <int Turn>
  void start(const std::byte* inputs) const {
    constexpr int sums = sums_register(Turn);
    Amx::template zero<sums>();
    Amx::template load<inputs_register(Turn, 0)>(inputs, product_.input_stride);
    Amx::template dot_add<sums, inputs_register(Turn, 0), weights_register(0)>();
    if constexpr (parts == 2) {
      Amx::template load<inputs_register(Turn, 1)>(inputs + part_inputs, product_.input_stride);
      Amx::template dot_add<sums, inputs_register(Turn, 1), weights_register(1)>();
    }
  }

  void store(int64_t index) {
    index % 2 == 0 ? Amx::template store<sums_register(0)>(sums_[0], line_bytes)
                   : Amx::template store<sums_register(1)>(sums_[1], line_bytes);
  }

  void finish(int64_t index) const { add_to_totals(pieces_[index % 4], sums_[index % 2]); }

  void add_short_block(const Piece& piece) const {
    const std::byte* line = header_of(piece) + line_bytes;
    const std::byte* inputs = inputs_of(piece);
    Ints sums[tile_rows][1] = {};
    for (int64_t k = 0; k < product_.depth % format.block_inputs; k += 8, line += step_bytes) {
      IntegerTile<Simd, Weights, tile_rows, 1>::add_step(product_, line, inputs + k, sums);
    }
    add_to_totals(piece, sums);
  }

  // Takes out the zero points and applies the scales, for as many rows at once as fit the vectors.
  void add_to_totals(Piece piece, const Ints (&sums)[tile_rows][1]) const {
    constexpr int rows = 8;
    using Vectors = IntegerTile<Simd, Weights, rows, 1>;
    const std::byte* header = header_of(piece);
    for (int first = 0; first < tile_rows; first += rows, piece.row += rows) {
      const auto* block = product_.blocks + piece.row * product_.blocks_per_row + piece.block;
      typename Vectors::Sums centred;
      typename Vectors::Totals totals;
      Vectors::start_block(product_, header, block, centred);
      TREADLE_UNROLL for (int row = 0; row < rows; ++row) {
        centred[row][0] += sums[first + row][0];
        typename Simd::Floats total;
        __builtin_memcpy(&total, totals_of(piece) + row * product_.sum_stride, sizeof total);
        totals[row][0] = total;
      }
      Vectors::finish_block(product_, header, block, centred, totals);
      Vectors::Shape::store(totals, product_, {piece.row, piece.panel, nullptr, 0});
    }
  }

  const std::byte* header_of(const Piece& piece) const {
    return product_.panels + piece.panel * product_.panel_bytes + piece.block * block_bytes;
  }
  const std::byte* inputs_of(const Piece& piece) const {
    return product_.inputs + piece.row * product_.input_stride + piece.block * format.block_inputs;
  }
  float* totals_of(const Piece& piece) const {
    return product_.sums + piece.row * product_.sum_stride + piece.panel * panel_width;
  }

  alignas(64) Ints sums_[2][tile_rows][1];
  const Product& product_;
  Piece pieces_[4];  // the latest ones, by their index
  int64_t started_ = 0;
};

template <class Simd, class Amx>
constexpr ProductKernels amx_kernels() {
  ProductKernels kernels = product_kernels<Simd>();
  kernels.int8 = AmxProduct<Simd, Amx, Int8Weights<Simd>, Simd::integer_tile_rows.int8>::kernel();
  kernels.int4 = AmxProduct<Simd, Amx, Int4Weights<Simd>, Simd::integer_tile_rows.int4>::kernel();
  return kernels;
}

}  // namespace treadle::cpu
