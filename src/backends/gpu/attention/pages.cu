// Writes keys and values into pages.

#include "backends/gpu/attention/pages.cuh"
#include "backends/gpu/device/registry.cuh"

namespace treadle::gpu {
namespace {

// float16 saturates, and keeps NaN.
template <class T>
__device__ float within_range(float value) {
  constexpr float limit = 65504;
  const bool clipped = sizeof(T) == sizeof(Half) && fabsf(value) > limit;
  return clipped ? copysignf(limit, value) : value;
}

// A piece's rows of one tile of keys or values, as this lane stores them.
template <class T, bool IsValues>
struct StoredTile {
  TileSums exact;
  int first;  // the piece's row at the page's first position
  int rows;

  __device__ int row_of(int element) const {
    return first + (IsValues ? tile_column(element) : tile_row(element));
  }
  __device__ bool is_new(int element) const {
    return row_of(element) >= 0 && row_of(element) < rows;
  }

  __device__ StoredTile(const InputRows& source, const SpanPiece& piece, int page,
                        int64_t first_column, int columns)
      : first(page * tile_size - piece.first_position), rows(piece.rows) {
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      const int column = IsValues ? tile_row(i) : tile_column(i);
      const bool present = is_new(i) && column < columns;
      exact.values[i] =
          within_range<T>(present ? source[piece.first_row + row_of(i)][first_column + column] : 0);
    }
  }

  __device__ void store(T* tile) const {
    if constexpr (sizeof(T) == sizeof(Half)) {
      if (first == 0 && rows == tile_size) return write_tile(tile, rounded<Half>(exact));
    }
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      if (is_new(i)) tile[place_in_tile<T>(i)] = from_float<T>(exact.values[i]);
    }
  }
};

template <class T>
__global__ void __launch_bounds__(StorePagesArgs::threads) store_pages(StorePagesArgs args) {
  const Pages& pages = args.pages;
  const int item = static_cast<int>(blockIdx.y * blockDim.x) / warp_size + warp_index();
  const int head = item / pages.tiles;
  const int tile = item % pages.tiles;
  if (head >= pages.heads) return;
  const SpanPiece piece = pages.pieces[blockIdx.x];
  const HeadPages<T> parts(pages, piece, head);
  const int64_t first_column = int64_t{head} * pages.head_size + tile * tile_size;
  const int columns = pages.head_size - tile * tile_size;
  const int end = pages_for(piece.first_position + piece.rows);
  for (int page = piece.first_position / tile_size; page < end; ++page) {
    T* part = parts[page];
    const StoredTile<T, false> keys(args.keys, piece, page, first_column, columns);
    const StoredTile<T, true> values(args.values, piece, page, first_column, columns);
    keys.store(part + tile * tile_area);
    values.store(part + (pages.tiles + tile) * tile_area);
  }
}

const Registered store_floats(store_pages<float>, static_cast<int>(DType::float32));
const Registered store_halves(store_pages<Half>, static_cast<int>(DType::float16));

}  // namespace
}  // namespace treadle::gpu
