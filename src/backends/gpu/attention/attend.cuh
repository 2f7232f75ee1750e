#pragma once

// What the attention kernels share: a block's queries, and a softmax that runs along the keys.

#include "backends/gpu/attention/pages.cuh"
#include "backends/gpu/device/shortcuts.cuh"

namespace treadle::gpu {

struct Query {
  int row;
  int head;
  int position;
  int first_key;  // it sees the keys from this
  int end_key;    // up to this

  __device__ bool sees(int key) const { return key >= first_key && key < end_key; }

  // Of the queries or the output.
  template <class T>
  __device__ T* in(const Rows<T>& rows, int head_size) const {
    return rows[row] + int64_t{head} * head_size;
  }
  __device__ float bias(const InputRows& table, int key) const {
    const int reach = static_cast<int>(table.columns / 2);
    const int distance = key - position;
    return table[head][reach + (distance < -reach ? -reach : smaller(distance, reach))];
  }
};

__device__ inline Query query_of(const Attending& args, const SpanPiece& piece, int row, int head) {
  const int position = piece.first_position + row;
  return {piece.first_row + row, head, position, position - smaller(args.before, position),
          smaller(position + args.after + 1, piece.key_count)};
}

// This block's queries. The piece may be too short for it to have any.
struct Chunk {
  const Attending& args;
  SpanPiece piece;
  int key_head;
  int first;
  int count;
  int common_first;  // every query sees the keys from this
  int common_end;    // up to this
  int first_page;    // and none sees any before this page
  int end_key;       // or from this key on

  __device__ explicit Chunk(const Attending& attending)
      : args(attending),
        piece(args.pages.pieces[blockIdx.x]),
        key_head(args.chunks.quotient(blockIdx.y)),
        first(args.chunks.remainder(blockIdx.y) * args.chunk_queries),
        count(smaller(piece.rows * args.group.value - first, args.chunk_queries)),
        common_first(query(count - 1).first_key),
        common_end(query(0).end_key),
        first_page(query(0).first_key / tile_size),
        end_key(query(count - 1).end_key) {}

  // Past the end it repeats the last, so that tiles are always full.
  __device__ Query query(int index) const {
    const int number = first + smaller(index, count - 1);
    return query_of(args, piece, args.group.quotient(number),
                    key_head * args.group.value + args.group.remainder(number));
  }

  // Reads tiles of the queries, from one query and one tile on.
  template <int Count>
  __device__ void read(TileSums (&tiles)[Count], int first_query, int first_tile) const {
    const int size = args.pages.head_size;
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      const float* row = query(first_query + row_of_slot(slot)).in(args.queries, size);
      read_row(tiles, slot, row + first_tile * tile_size, size - first_tile * tile_size);
    }
  }

  // For scores in powers of two.
  __device__ float scale() const { return args.scale * log2_e; }
};

// If it is asked for. The maximum is of scores in powers of two.
__device__ inline void write_log_total(const Attending& args, const Query& query, float maximum,
                                       float total) {
  if (args.log_totals.data == nullptr) return;
  args.log_totals[query.row][query.head] = (maximum + log2f(total)) * (1 / log2_e);
}

__device__ inline float inverse_of_power(float power_of_two) {
  return __uint_as_float((254U << 23) - __float_as_uint(power_of_two));
}

// For a tile of queries. A lane has the rows of its slots.
struct RunningSoftmax {
  float unit[tile_rows_per_lane];     // a power of two, which turns a product into a score
  float maximum[tile_rows_per_lane];  // of the scores so far
  float total[tile_rows_per_lane];    // of this lane's weights
  float decay[tile_rows_per_lane];    // what the last step made of earlier weights

  __device__ RunningSoftmax() {
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      unit[slot] = 1;
      maximum[slot] = lowest_float;
      total[slot] = 0;
    }
  }

  // Caps, biases and masks one query's products, of which this lane's first is with `own_key`.
  template <int Count>
  __device__ void adjust(const Attending& args, const Query& query, int slot, int own_key,
                         TileSums (&products)[Count]) const {
    const float factor = log2_e * inverse_of_power(unit[slot]);  // from a score to a product
    if (args.score_cap > 0) {
      const float inverse = unit[slot] / (log2_e * args.score_cap);
      for_row(products, slot, [&](float& product, int) {
        product = fast_tanh(product * inverse) * args.score_cap * factor;
      });
    }
    if (args.relative_bias.data != nullptr) {
      for_row(products, slot, [&](float& product, int key) {
        product += query.bias(args.relative_bias, own_key + key) * factor;
      });
    }
    if (args.slopes != nullptr) {
      const float slope = args.slopes[query.head] * factor;
      const auto distance = static_cast<float>(own_key - query.position);
      for_row(products, slot, [&](float& product, int key) {
        product -= slope * fabsf(distance + static_cast<float>(key));
      });
    }
    for_row(products, slot, [&](float& product, int key) {
      if (key < query.first_key - own_key || key >= query.end_key - own_key) product = -infinity;
    });
  }

  // Turns the products with some pages' keys into weights.
  template <int Count>
  __device__ void weigh(const Chunk& chunk, int first_query, int first_key,
                        TileSums (&products)[Count]) {
    const Attending& args = chunk.args;
    if (args.relative_bias.data != nullptr || args.slopes != nullptr || args.score_cap > 0 ||
        first_key < chunk.common_first || first_key + Count * tile_size > chunk.common_end) {
#pragma unroll
      for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
        adjust(args, chunk.query(unhoisted(first_query) + row_of_slot(slot)), slot,
               first_key + tile_column(0), products);
      }
    }
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      float highest = -infinity;
      for_row(products, slot, [&](float& product, int) { highest = fmaxf(highest, product); });
      highest = fmaxf(maximum[slot], row_reduce(highest, Largest()) * unit[slot]);
      decay[slot] = fast_exp2(maximum[slot] - highest);
      maximum[slot] = highest;
      total[slot] *= decay[slot];
      for_row(products, slot, [&](float& product, int) {
        product = fast_exp2(fmaf(product, unit[slot], -highest));
        total[slot] += product;
      });
    }
  }
};

// A tile of queries on its way through float16 pages, in a warp's registers. Where a head has fewer
// tiles than there is room for, the queries are zero, and keys and values need only be finite.
template <int Room>
struct HalfQueries {
  Tile<Half> tiles[Room];
  TileSums mixed[Room] = {};  // the weighted sums of values
  RunningSoftmax softmax;

  // Each query is brought to just under 2¹⁴, so that whatever its size it keeps 11 bits, as keys
  // do.
  __device__ void load(const Chunk& chunk, int first_query) {
    TileSums exact[Room];
    chunk.read(exact, first_query, 0);
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      float largest = 0;
      for_row(exact, slot, [&](float& element, int) { largest = fmaxf(largest, fabsf(element)); });
      largest = fmaxf(row_reduce(largest, Largest()) * fabsf(chunk.scale()), 0x1p-30F);
      softmax.unit[slot] = __uint_as_float(((__float_as_uint(largest) >> 23) - 13) << 23);
      const float factor = chunk.scale() * inverse_of_power(softmax.unit[slot]);
      for_row(exact, slot, [&](float& element, int) { element *= factor; });
    }
#pragma unroll
    for (int tile = 0; tile < Room; ++tile) tiles[tile] = rounded<Half>(exact[tile]);
  }
};

// Takes consecutive tiles of queries through `Count` pages, whose tiles `keys(page, tile)` and
// `values(page, tile)` give.
template <int Count, int Room, int QueryTiles, class Keys, class Values>
__device__ void attend(const Chunk& chunk, HalfQueries<Room> (&queries)[QueryTiles],
                       int first_query, int first_key, Keys keys, Values values) {
  TileSums products[QueryTiles][Count] = {};
#pragma unroll
  for (int tile = 0; tile < Room; ++tile) {
#pragma unroll
    for (int page = 0; page < Count; ++page) {
      const Tile<Half> right = keys(page, tile);
#pragma unroll
      for (int q = 0; q < QueryTiles; ++q)
        multiply_add(products[q][page], queries[q].tiles[tile], right);
    }
  }
  Tile<Half> weights[QueryTiles][Count];
#pragma unroll
  for (int q = 0; q < QueryTiles; ++q) {
    RunningSoftmax& softmax = queries[q].softmax;
    softmax.weigh(chunk, first_query + q * tile_size, first_key, products[q]);
#pragma unroll
    for (int page = 0; page < Count; ++page) weights[q][page] = rounded<Half>(products[q][page]);
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      for_row(queries[q].mixed, slot, [&](float& sum, int) { sum *= softmax.decay[slot]; });
    }
  }
#pragma unroll
  for (int page = 0; page < Count; ++page) {
#pragma unroll
    for (int tile = 0; tile < Room; ++tile) {
      const Tile<Half> right = values(page, tile);
#pragma unroll
      for (int q = 0; q < QueryTiles; ++q)
        multiply_add(queries[q].mixed[tile], weights[q][page], right);
    }
  }
}

}  // namespace treadle::gpu
