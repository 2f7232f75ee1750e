// Attention for decoding, and for float32 pages. All of a block's warps have the same queries, and
// each has pages of its own.

#include "backends/gpu/attention/attend.cuh"
#include "backends/gpu/device/registry.cuh"

namespace treadle::gpu {
namespace {

// How a chunk's pages are dealt out, `step` at a time. The launch doesn't depend on the number of
// keys, so it may have more blocks and warps than are needed.
struct Deal {
  int end;     // of the pages
  int blocks;  // that get any
  int warps;   // of this block that do
  int first;   // this warp's page
  int stride;

  __device__ Deal(const Chunk& chunk, int step) : end(pages_for(chunk.end_key)) {
    const int pages = end - chunk.first_page;
    const int block_pages = static_cast<int>(blockDim.x) / warp_size * step;
    const int rounds = (pages + block_pages - 1) / block_pages;
    // A second round is quicker than merging two blocks.
    blocks = rounds <= 2 ? 1 : smaller(rounds, static_cast<int>(gridDim.z));
    const int block_first = static_cast<int>(blockIdx.z) * block_pages;
    warps = (smaller(pages - block_first, block_pages) + step - 1) / step;
    first = chunk.first_page + block_first + warp_index() * step;
    stride = blocks * block_pages;
  }

  __device__ bool is_idle(const Chunk& chunk) const {
    return chunk.count <= 0 || static_cast<int>(blockIdx.z) >= blocks;
  }
};

// See SplitAttentionArgs::part_stride.
struct Parts {
  float* data;
  int queries;
  int stride;

  __device__ Parts(float* address, const Attending& args)
      : data(address),
        queries(args.chunk_queries),
        stride(SplitAttentionArgs::part_stride(args.pages.tiles)) {}

  __device__ float* sums(int part, int query) const {
    return data + (part * queries + query) * stride;
  }
  __device__ float& maximum(int part, int query) const { return sums(part, query)[stride - 2]; }
  __device__ float& total(int part, int query) const { return sums(part, query)[stride - 1]; }
};

__device__ void write_statistics(const Chunk& chunk, const RunningSoftmax& softmax,
                                 const Parts& parts) {
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    const float total = row_reduce(softmax.total[slot], Sum());
    if (row_of_slot(slot) >= chunk.count || tile_column(0) != 0) continue;
    parts.maximum(warp_index(), row_of_slot(slot)) = softmax.maximum[slot];
    parts.total(warp_index(), row_of_slot(slot)) = total;
  }
}

struct Merged {
  float sum = 0;
  float maximum = lowest_float;
  float total = 0;
};

// One column of one query. Several parts are read before the first is used.
__device__ Merged merge(const Parts& parts, int count, int query, int column) {
  constexpr int batch = 8;
  if (count == 1)
    return {parts.sums(0, query)[column], parts.maximum(0, query), parts.total(0, query)};
  Merged merged;
  for (int first = 0; first < count; first += batch) {
    Merged read[batch];
    float highest = merged.maximum;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int part = smaller(first + i, count - 1);
      read[i] = {parts.sums(part, query)[column], parts.maximum(part, query),
                 parts.total(part, query)};
      highest = fmaxf(highest, read[i].maximum);
    }
    const float decay = fast_exp2(merged.maximum - highest);
    merged = {merged.sum * decay, highest, merged.total * decay};
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      // A branch here would draw the loads in after it.
      const float weight = fast_exp2(first + i < count ? read[i].maximum - highest : -infinity);
      merged.sum += read[i].sum * weight;
      merged.total += read[i].total * weight;
    }
  }
  return merged;
}

// Whether all the other `blocks` have been here, in which case what they wrote can be read.
__device__ bool arrives_last(uint32_t* counter, int blocks) {
  struct Verdict {
    bool last;
  };
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    const bool last = static_cast<int>(atomicAdd(counter, 1U)) == blocks - 1;
    if (last) *counter = 0;
    shared<Verdict>().last = last;
  }
  __syncthreads();
  if (!shared<Verdict>().last) return false;
  __threadfence();
  return true;
}

// Merges the warps' parts, and then the blocks'.
__device__ void finish(const SplitAttentionArgs& args, const Chunk& chunk, const Deal& deal,
                       const Parts& of_warps) {
  const Divisor size = args.head_size;
  const auto merge_all = [&](const Parts& parts, int count, auto write) {
    for (int item = static_cast<int>(threadIdx.x); item < chunk.count * size.value;
         item += static_cast<int>(blockDim.x)) {
      const int query = size.quotient(item);
      const int column = size.remainder(item);
      write(query, column, merge(parts, count, query, column));
    }
  };
  const auto write_output = [&](int query, int column, const Merged& merged) {
    const Query own = chunk.query(query);
    own.in(chunk.args.output, size.value)[column] = merged.sum / merged.total;
    if (column == 0) write_log_total(chunk.args, own, merged.maximum, merged.total);
  };
  __syncthreads();
  if (deal.blocks == 1) return merge_all(of_warps, deal.warps, write_output);
  const int64_t index = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
  const Parts of_blocks(args.parts + index * gridDim.z * of_warps.queries * of_warps.stride,
                        chunk.args);
  merge_all(of_warps, deal.warps, [&](int query, int column, const Merged& merged) {
    const int own = static_cast<int>(blockIdx.z);
    of_blocks.sums(own, query)[column] = merged.sum;
    if (column != 0) return;
    of_blocks.maximum(own, query) = merged.maximum;
    of_blocks.total(own, query) = merged.total;
  });
  if (arrives_last(args.counters + index, deal.blocks))
    merge_all(of_blocks, deal.blocks, write_output);
}

// The pages that a warp takes at a time. Their tiles go straight to registers, and all are asked
// for before any is used, unless they are too many.
template <int Room>
struct HalfPages {
  static constexpr int count = Room <= 4 ? 2 : 1;
  static constexpr bool at_once = Room < max_head_tiles;
  using Addresses = Pack<const Half*, count>;

  int tiles;
  Addresses addresses;
  Tile<Half> held[count][2][at_once ? Room : 1];

  __device__ explicit HalfPages(int tile_count) : tiles(tile_count) {}

  // Side 0 is the keys, and 1 the values.
  __device__ Tile<Half> read(int page, int side, int tile) const {
    const Half* first = addresses[page] + side * tiles * tile_area;
    return tile < tiles ? read_tile(first + tile * tile_area) : Tile<Half>{};
  }

  __device__ void fetch(const Addresses& next) {
    addresses = next;
    if constexpr (at_once) {
#pragma unroll
      for (int item = 0; item < 2 * count * Room; ++item) {
        const int side = item / Room / count;
        const int page = item / Room % count;
        held[page][side][item % Room] = read(page, side, item % Room);
      }
    }
  }

  __device__ Tile<Half> get(int page, int side, int tile) const {
    if constexpr (at_once) {
      return held[page][side][tile];
    } else {
      return read(page, side, tile);
    }
  }
};

template <int Room>
__device__ void attend_own_pages(const Chunk& chunk, const Deal& deal, const Parts& parts) {
  constexpr int count = HalfPages<Room>::count;
  const HeadPages<const Half> all(chunk.args.pages, chunk.piece, chunk.key_head);
  const auto addresses_from = [&](int first) {
    typename HalfPages<Room>::Addresses addresses;
#pragma unroll
    for (int i = 0; i < count; ++i) addresses[i] = all[smaller(first + i, deal.end - 1)];
    return addresses;
  };
  HalfPages<Room> pages(chunk.args.pages.tiles);
  pages.fetch(addresses_from(deal.first));
  HalfQueries<Room> queries[1];
  queries[0].load(chunk, 0);
#pragma unroll 1
  for (int first = deal.first;; first += deal.stride) {
    const auto next = addresses_from(first + deal.stride);
    attend<count>(
        chunk, queries, 0, first * tile_size,
        [&](int page, int tile) { return pages.get(page, 0, tile); },
        [&](int page, int tile) {
          return first_positions(pages.get(page, 1, tile),
                                 chunk.end_key - (first + page) * tile_size);
        });
    if (first + deal.stride >= deal.end) break;
    pages.fetch(next);
  }
  write_statistics(chunk, queries[0].softmax, parts);
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    if (row_of_slot(slot) >= chunk.count) continue;
    write_row(queries[0].mixed, slot, 1, parts.sums(warp_index(), row_of_slot(slot)),
              chunk.args.pages.head_size);
  }
}

// It leaves small heads few enough registers for more short sequences to run at once.
[[maybe_unused]] constexpr int thread_bound(int room) {
  if (room == 2) return 512;
  return room <= 6 ? 384 : SplitAttentionArgs::max_threads;
}

template <int Room>
__global__ void __launch_bounds__(thread_bound(Room)) split_halves(SplitAttentionArgs args) {
  const Chunk chunk(args.attending);
  const Deal deal(chunk, HalfPages<Room>::count);
  if (deal.is_idle(chunk)) return;
  const Parts parts(dynamic_shared<float>(), chunk.args);
  if (warp_index() < deal.warps) attend_own_pages<Room>(chunk, deal, parts);
  finish(args, chunk, deal, parts);
}

// As for float16 tiles, but these are in shared memory, and only the first `rows` are wanted.
__device__ void multiply_add(TileSums& sums, const float* left, const float* right, int rows) {
  if (row_of_slot(0) >= rows) return;
#pragma unroll
  for (int k = 0; k < tile_size; k += 4) {
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      const auto own = load_pack<4>(left + float_place(tile_row(i), k));
      const auto other = load_pack<4>(right + float_place(tile_column(i), k));
#pragma unroll
      for (int j = 0; j < 4; ++j) sums.values[i] = fmaf(own[j], other[j], sums.values[i]);
    }
  }
}

// A warp's copy of one head's part of a float32 page, and its weights.
struct FloatPage {
  int tiles;
  float* keys;
  float* values;
  float* weights;

  __device__ FloatPage(float* memory, int tile_count)
      : tiles(tile_count),
        keys(memory),
        values(keys + tiles * tile_area),
        weights(values + tiles * tile_area) {}

  // Clears the values past the first `positions`.
  __device__ void load(const float* page, int positions) const {
    constexpr int run = copy_bytes / sizeof(float);
    sync_warp();
    for (int i = lane_index() * run; i < 2 * tiles * tile_area; i += warp_size * run)
      start_copy(keys + i, page + i);
    finish_copies();
    sync_warp();
    for (int tile = 0; tile < tiles && positions < tile_size; ++tile) {
#pragma unroll
      for (int i = 0; i < tile_elements; ++i) {
        if (tile_column(i) >= positions) values[tile * tile_area + place_in_tile<float>(i)] = 0;
      }
    }
  }

  // The sums of values stay in the warp's part, where each lane keeps to its own elements.
  __device__ void attend(const Chunk& chunk, const float* queries, int first_key, bool is_first,
                         RunningSoftmax& softmax, const Parts& parts) const {
    TileSums products[1] = {};
    for (int tile = 0; tile < tiles; ++tile)
      multiply_add(products[0], queries + tile * tile_area, keys + tile * tile_area, chunk.count);
    softmax.weigh(chunk, 0, first_key, products);
#pragma unroll
    for (int i = 0; i < tile_elements; ++i)
      weights[place_in_tile<float>(i)] = products[0].values[i];
    sync_warp();
    for (int tile = 0; tile < tiles; ++tile) {
      TileSums mixed = {};
      multiply_add(mixed, weights, values + tile * tile_area, chunk.count);
#pragma unroll
      for (int i = 0; i < tile_elements; ++i) {
        if (tile_row(i) >= chunk.count) continue;
        float& sum = parts.sums(warp_index(), tile_row(i))[tile * tile_size + tile_column(i)];
        sum = mixed.values[i] + (is_first ? 0 : sum * softmax.decay[row_slot(i)]);
      }
    }
  }
};

__global__ void __launch_bounds__(SplitAttentionArgs::max_threads)
    split_floats(SplitAttentionArgs args) {
  const Chunk chunk(args.attending);
  const Deal deal(chunk, 1);
  if (deal.is_idle(chunk)) return;
  const int tiles = chunk.args.pages.tiles;
  const int warps = static_cast<int>(blockDim.x) / warp_size;
  const Parts parts(dynamic_shared<float>(), chunk.args);
  float* queries = parts.sums(warps, 0);
  for (int tile = warp_index(); tile < tiles; tile += warps) {
    TileSums read[1];
    chunk.read(read, 0, tile);
#pragma unroll
    for (int i = 0; i < tile_elements; ++i)
      queries[tile * tile_area + place_in_tile<float>(i)] = read[0].values[i] * chunk.scale();
  }
  __syncthreads();
  if (warp_index() < deal.warps) {
    const HeadPages<const float> pages(chunk.args.pages, chunk.piece, chunk.key_head);
    const FloatPage copy(queries + SplitAttentionArgs::query_floats(tiles) +
                             warp_index() * SplitAttentionArgs::warp_floats(tiles),
                         tiles);
    RunningSoftmax softmax;
    for (int page = deal.first; page < deal.end; page += deal.stride) {
      copy.load(pages[page], chunk.end_key - page * tile_size);
      copy.attend(chunk, queries, page * tile_size, page == deal.first, softmax, parts);
    }
    write_statistics(chunk, softmax, parts);
  }
  finish(args, chunk, deal, parts);
}

const Registered floats(split_floats, SplitAttentionArgs::float32_variant);
const Registered rooms[] = {Registered(split_halves<2>, 2), Registered(split_halves<4>, 4),
                            Registered(split_halves<6>, 6), Registered(split_halves<8>, 8),
                            Registered(split_halves<16>, 16)};

}  // namespace
}  // namespace treadle::gpu
