#pragma once

// A head's part of a page is its tiles of keys, [16 positions][16 elements], and then its tiles of
// values, [16 elements][16 positions]: each is the right operand of its product. A position that
// has been written has zeros past the head's size, and any other may hold anything.

#include "backends/gpu/attention/args.h"
#include "backends/gpu/device/tile.cuh"

namespace treadle::gpu {

inline constexpr int tile_area = tile_size * tile_size;
static_assert(Pages::positions == tile_size);

__device__ inline int smaller(int left, int right) {
  return left < right ? left : right;
}

__device__ inline int pages_for(int keys) {
  return (keys + tile_size - 1) / tile_size;
}

// A float32 tile is [4 runs of columns][16 rows][4], so that lanes read fours without conflicts.
__device__ inline int float_place(int row, int column) {
  return (column / 4 * tile_size + row) * 4 + column % 4;
}

// The tensor cores want the words of each row of a right operand in neighbouring registers.
__device__ constexpr int place_of_word(int word) {
  return tile_rows_per_lane == 2 ? word % 2 * 2 + word / 2 : word;
}

// Of one of this lane's elements. A float16 tile lies lane by lane, as registers hold it.
template <class T>
__device__ int place_in_tile(int element) {
  if (sizeof(T) == sizeof(float)) return float_place(tile_row(element), tile_column(element));
  return lane_index() * tile_elements + place_of_word(element / 2) * 2 + element % 2;
}

using HeldWords = Pack<uint32_t, tile_elements / 2>;

// One load for each lane.
__device__ inline Tile<Half> read_tile(const Half* tile) {
  const HeldWords words = reinterpret_cast<const HeldWords*>(tile)[lane_index()];
  Tile<Half> held;
#pragma unroll
  for (int word = 0; word < tile_elements / 2; ++word)
    held.words[word] = words[place_of_word(word)];
  return held;
}

__device__ inline void write_tile(Half* tile, const Tile<Half>& held) {
  HeldWords words;
#pragma unroll
  for (int word = 0; word < tile_elements / 2; ++word)
    words[place_of_word(word)] = held.words[word];
  reinterpret_cast<HeldWords*>(tile)[lane_index()] = words;
}

// Visits this lane's elements of one row of some tiles, with how far each is past the lane's first
// column. That is a constant, so it costs nothing in an address.
template <int Count, class Visit>
__device__ void for_row(TileSums (&tiles)[Count], int slot, Visit visit) {
#pragma unroll
  for (int tile = 0; tile < Count; ++tile) {
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      if (row_slot(i) == slot)
        visit(tiles[tile].values[i], tile * tile_size + (tile_column(i) - tile_column(0)));
    }
  }
}

// These two take the first `columns` of a row. The rest read as zero.
template <int Count>
__device__ void read_row(TileSums (&tiles)[Count], int slot, const float* row, int columns) {
  const float* own = row + tile_column(0);
  const int left = columns - tile_column(0);
  for_row(tiles, slot, [&](float& element, int i) { element = i < left ? own[i] : 0; });
}

template <int Count>
__device__ void write_row(TileSums (&tiles)[Count], int slot, float factor, float* row,
                          int columns) {
  float* own = row + tile_column(0);
  const int left = columns - tile_column(0);
  for_row(tiles, slot, [&](float& element, int i) {
    if (i < left) own[i] = element * factor;
  });
}

// Clears the other positions of a tile of values, since a weight of zero wouldn't hide a NaN.
__device__ inline Tile<Half> first_positions(Tile<Half> values, int count) {
#pragma unroll
  for (int i = 0; i < tile_elements; i += 2) {
    const int left = count - tile_column(i);
    values.words[i / 2] &= left > 1 ? 0xFFFFFFFFU : left == 1 ? 0xFFFFU : 0;
  }
  return values;
}

// One key head's part of a span's pages.
template <class T>
struct HeadPages {
  std::byte* const* addresses;
  int64_t offset;

  __device__ HeadPages(const Pages& pages, const SpanPiece& piece, int head)
      : addresses(pages.addresses + piece.first_page),
        offset(pages.layer_offset + int64_t{head} * 2 * pages.tiles * tile_area) {}

  __device__ T* operator[](int page) const {
    return reinterpret_cast<T*>(addresses[page]) + offset;
  }
};

}  // namespace treadle::gpu
