#pragma once

// Feeds cells to the tensor cores as they were loaded, which permutes the depth of both operands
// alike.

#include "backends/gpu/device/tile.cuh"
#include "backends/gpu/products/cells.cuh"

namespace treadle::gpu::products {

// A step along the depth is a cell in each of the lanes that share a tile's row.
inline constexpr int step_cells = tile_size * tile_rows_per_lane / tile_elements;

__device__ inline int cell_in_step() {
  return tile_rows_per_lane == 2 ? lane_index() % step_cells : lane_index() / tile_size;
}

// One step of 16 rows, which stand for their cells times their factors.
struct Strip {
  Words cells[tile_rows_per_lane];
  float factors[tile_rows_per_lane];
};

template <class T>
__device__ Words words_of(const Floats& values, float factor = 1) {
  Words words;
#pragma unroll
  for (int i = 0; i < cell_inputs; i += 2)
    words[i / 2] = word_of<T>(values[i] * factor, values[i + 1] * factor);
  return words;
}

// Leaves the factors out.
template <class T>
__device__ void multiply_strips(TileSums& sums, const Strip& left, const Strip& right) {
  constexpr int words_per_slot = tile_elements / 2 / tile_rows_per_lane;
#pragma unroll
  for (int first = 0; first < cell_inputs / 2; first += words_per_slot) {
    Tile<T> left_tile;
    Tile<T> right_tile;
#pragma unroll
    for (int i = 0; i < tile_elements / 2; ++i) {
      left_tile.words[i] = left.cells[row_slot(2 * i)][first + i / tile_rows_per_lane];
      right_tile.words[i] = right.cells[row_slot(2 * i)][first + i / tile_rows_per_lane];
    }
    multiply_add(sums, left_tile, right_tile);
  }
}

// With the left side's factors, which are in the same lanes as their sums.
template <class T>
__device__ void multiply_scaled_strips(TileSums& sums, const Strip& left, const Strip& right) {
  TileSums unscaled{};
  multiply_strips<T>(unscaled, left, right);
#pragma unroll
  for (int i = 0; i < tile_elements; ++i)
    sums.values[i] += unscaled.values[i] * left.factors[row_slot(i)];
}

}  // namespace treadle::gpu::products
