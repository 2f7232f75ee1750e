#pragma once

#include <cstddef>
#include <cstdint>

#include "core/rows.h"
#include "treadle/dtype.h"

namespace treadle::gpu {

// Divides with one product, which is exact while dividend × divisor < 2⁴⁷ and the quotient < 2¹⁶.
struct Divisor {
  int32_t value;
  uint64_t reciprocal;

  static constexpr Divisor of(int64_t divisor) {
    return {static_cast<int32_t>(divisor), (uint64_t{1} << 47) / divisor + 1};
  }
  constexpr int quotient(uint32_t dividend) const {
    return static_cast<int>(dividend * reciprocal >> 47);
  }
  constexpr int remainder(uint32_t dividend) const {
    return static_cast<int>(dividend) - quotient(dividend) * value;
  }
};

// Consecutive rows of one span.
struct SpanPiece {
  int32_t first_row;
  int32_t rows;
  int32_t first_position;
  int32_t key_count;
  int64_t first_page;  // where the span's addresses start
};

// One layer of the pages. A launch has a piece for each blockIdx.x.
struct Pages {
  static constexpr int positions = 16;

  const SpanPiece* pieces;
  std::byte* const* addresses;
  int64_t layer_offset;  // in elements
  int32_t heads;
  int32_t head_size;
  int32_t tiles;  // of 16 × 16, in one head's keys, and again in its values
};

// A warp takes one tile of a head's keys and one of its values. Pieces have at most 16 rows. The
// variant is the pages' dtype.
struct StorePagesArgs {
  static constexpr const char* kernel = "store_pages";
  static constexpr int threads = 256;

  Pages pages;
  InputRows keys;
  InputRows values;
};

// The queries of a piece that share a key head are numbered row by row, and cut into chunks.
// blockIdx.y counts the chunks of each key head.
struct Attending {
  Pages pages;
  InputRows queries;
  InputRows relative_bias;
  OutputRows output;
  OutputRows log_totals;
  const float* slopes;
  float scale;
  float score_cap;
  int32_t before;  // the window, in which a causal mask is an `after` of 0
  int32_t after;
  Divisor group;  // query heads for each key head
  Divisor chunks;
  int32_t chunk_queries;
};

inline constexpr int max_head_tiles = 16;  // of the tiled and the split kernels

// The kernels for float16 pages hold a head in registers, and their variant is its room in tiles.
constexpr int room_for(int tiles) {
  return tiles <= 8 ? (tiles + 1) / 2 * 2 : max_head_tiles;
}

// For many queries over float16 pages. A block takes a chunk through all its keys.
struct TiledAttentionArgs {
  static constexpr const char* kernel = "tiled_attention";
  static constexpr int warps = 4;

  static constexpr int query_tiles(int room) { return room <= 4 ? 2 : 1; }  // of a warp
  static constexpr int chunk_queries(int room) { return warps * query_tiles(room) * 16; }
  static constexpr int step_pages(int room) { return room <= 6 ? 4 : max_head_tiles / room; }
  // Two steps' keys and values.
  static constexpr int shared_bytes(int room) { return 2 * step_pages(room) * 2 * room * 512; }

  Attending attending;
};

// For chunks of at most 16 queries, whose keys are dealt out to the warps of a block, and to the
// blocks along z. Each warp's result goes to shared memory as a part. So does each block's, to
// `parts`, unless it had all the keys.
struct SplitAttentionArgs {
  static constexpr const char* kernel = "split_attention";
  static constexpr int float32_variant = 0;
  static constexpr int max_threads = 256;

  // A part has this many floats for each query: the weighted sum of values, the score that weighs
  // 1, and the sum of the weights.
  static constexpr int part_stride(int tiles) { return tiles * 16 + 4; }
  // For float32 pages, the parts are followed by the queries, and then by each warp's page and
  // weights.
  static constexpr int query_floats(int tiles) { return tiles * 256; }
  static constexpr int warp_floats(int tiles) { return (2 * tiles + 1) * 256; }

  Attending attending;
  Divisor head_size;
  float* parts;        // [blockIdx.y][blockIdx.x][blockIdx.z]
  uint32_t* counters;  // [blockIdx.y][blockIdx.x]
};

// As in AttentionArgs.
struct RelativeRows {
  InputRows keys;
  InputRows values;
  int64_t before;
};

// For what the kernels above don't take: relative keys or values, and wider heads. A block has one
// query, of head blockIdx.y and row blockIdx.z, and deals its pages out to warps. The variant is
// their dtype.
struct GeneralAttentionArgs {
  static constexpr const char* kernel = "general_attention";
  static constexpr int threads = 256;
  static constexpr int max_head_size = 512;

  Attending attending;
  RelativeRows relative;
};

// blockIdx.y counts the scored heads, and pages are dealt out along z. The variant is their dtype.
struct ScoresArgs {
  static constexpr const char* kernel = "attention_scores";
  static constexpr int threads = 128;

  Attending attending;
  RelativeRows relative;
  const int32_t* heads;
  OutputRows scores;
};

}  // namespace treadle::gpu
