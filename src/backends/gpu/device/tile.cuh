#pragma once

// 16 × 16 matrices that a warp holds in its registers, for the tensor cores.
//
// Operands and sums have one layout, so sums become an operand without leaving their lanes: a
// lane's element i is at (tile_row(i), tile_column(i)). Elements 2j and 2j + 1 are neighbours in a
// row.

#include "backends/gpu/device/device.cuh"

namespace treadle::gpu {

inline constexpr int tile_size = 16;
inline constexpr int tile_elements = tile_size * tile_size / warp_size;

#ifdef TREADLE_TILES_MMA
// A lane has parts of this many rows, and `row_slot` says which an element is in.
inline constexpr int tile_rows_per_lane = 2;

__device__ constexpr int row_slot(int element) {
  return element / 2 % 2;
}
__device__ inline int row_of_slot(int slot) {
  return lane_index() / 4 + 8 * slot;
}
__device__ inline int tile_column(int element) {
  return element / 4 * 8 + lane_index() % 4 * 2 + element % 2;
}
// Over the four lanes, or two, that share a row.
template <class T, class Combine>
__device__ T row_reduce(T value, Combine combine) {
  return warp_reduce<4>(value, combine);
}
#else
inline constexpr int tile_rows_per_lane = 1;

__device__ constexpr int row_slot(int /*element*/) {
  return 0;
}
__device__ inline int row_of_slot(int /*slot*/) {
  return lane_index() % tile_size;
}
__device__ inline int tile_column(int element) {
  return lane_index() / tile_size * tile_elements + element;
}
template <class T, class Combine>
__device__ T row_reduce(T value, Combine combine) {
#pragma unroll
  for (int mask = tile_size; mask < warp_size; mask *= 2)
    value = combine(value, shuffle_xor(value, mask));
  return value;
}
#endif

__device__ inline int tile_row(int element) {
  return row_of_slot(row_slot(element));
}

// T is Half or Bfloat16. A word has an even element in its low half.
template <class T>
struct Tile {
  uint32_t words[tile_elements / 2];
};

struct TileSums {
  float values[tile_elements];
};

template <class T>
__device__ uint32_t word_of(float low, float high) {
  return from_float<T>(low).bits | uint32_t{from_float<T>(high).bits} << 16;
}

// The address is a multiple of 4 bytes, and the stride is even.
template <class T>
__device__ Tile<T> load_tile(const T* rows, int64_t stride) {
  Tile<T> tile;
#pragma unroll
  for (int i = 0; i < tile_elements; i += 2) {
    tile.words[i / 2] =
        *reinterpret_cast<const uint32_t*>(rows + tile_row(i) * stride + tile_column(i));
  }
  return tile;
}

template <class T>
__device__ Tile<T> rounded(const TileSums& sums) {
  Tile<T> tile;
#pragma unroll
  for (int i = 0; i < tile_elements; i += 2)
    tile.words[i / 2] = word_of<T>(sums.values[i], sums.values[i + 1]);
  return tile;
}

template <class T>
inline constexpr bool is_bfloat16 = false;
template <>
inline constexpr bool is_bfloat16<Bfloat16> = true;

// sums[r][c] += Σ left[r][k] × right[c][k]. Since k only pairs columns up, both operands may hold
// them in any one order, which lets a lane load neighbours.
template <class T>
__device__ void multiply_add(TileSums& sums, const Tile<T>& left, const Tile<T>& right) {
#if defined(TREADLE_TILES_MMA)
  mma_m16n8k16<is_bfloat16<T>>(sums.values, left.words, right.words[0], right.words[2]);
  mma_m16n8k16<is_bfloat16<T>>(sums.values + 4, left.words, right.words[1], right.words[3]);
#elif defined(TREADLE_TILES_MFMA)
  // The instruction lays its result out transposed.
  mfma_16x16x16<is_bfloat16<T>>(sums.values, right.words, left.words);
#else
  const auto half_of = [](uint32_t word, int shift) {
    return to_float(T{static_cast<uint16_t>(word >> shift)});
  };
  // Unrolled, the shuffles of many products would crowd the registers. So the words take turns in
  // the first place, since registers can't be indexed.
  const auto next_word = [](Tile<T>& tile) {
    const uint32_t word = tile.words[0];
#pragma unroll
    for (int i = 1; i < tile_elements / 2; ++i) tile.words[i - 1] = tile.words[i];
    tile.words[tile_elements / 2 - 1] = word;
    return word;
  };
  Tile<T> lefts = left;
  Tile<T> rights = right;
#pragma unroll 1
  for (int k = 0; k < tile_size; k += 2) {
    const int lanes = k / tile_elements * tile_size;
    const uint32_t own = shuffle_word(next_word(lefts), lanes + tile_row(0));
    const uint32_t offered = next_word(rights);
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      const uint32_t other = shuffle_word(offered, lanes + tile_column(i));
      sums.values[i] += half_of(own, 0) * half_of(other, 0) + half_of(own, 16) * half_of(other, 16);
    }
  }
#endif
}

}  // namespace treadle::gpu
