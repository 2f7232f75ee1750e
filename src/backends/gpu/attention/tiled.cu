// Attention for encoders and prompts. A block copies the next pages to shared memory while its
// warps, each with queries of its own, work on the last.

#include "backends/gpu/attention/attend.cuh"
#include "backends/gpu/device/registry.cuh"

namespace treadle::gpu {
namespace {

constexpr int threads = TiledAttentionArgs::warps * warp_size;

// One step's pages in shared memory. Tiles lie as they do in a page, so reading has no conflicts.
template <int Room>
struct Stage {
  static constexpr int pages = TiledAttentionArgs::step_pages(Room);

  Half keys[pages][Room][tile_area];
  Half values[pages][Room][tile_area];

  // Past the chunk's last page, or a head's last tile, it repeats that.
  __device__ void start_copies(const Chunk& chunk, int first_page) {
    constexpr int run = copy_bytes / sizeof(Half);
    const HeadPages<const Half> parts(chunk.args.pages, chunk.piece, chunk.key_head);
    const int tiles = chunk.args.pages.tiles;
    const Half* sources[pages];
#pragma unroll
    for (int page = 0; page < pages; ++page)
      sources[page] = parts[smaller(first_page + page, pages_for(chunk.end_key) - 1)];
#pragma unroll
    for (int first = 0; first < Room * tile_area; first += threads * run) {
      const int tile = (first + static_cast<int>(threadIdx.x) * run) / tile_area;
      const int place = static_cast<int>(threadIdx.x) * run % tile_area;
      if (tile >= Room) break;
#pragma unroll
      for (int page = 0; page < pages; ++page) {
        const Half* from = sources[page] + smaller(tile, tiles - 1) * tile_area + place;
        start_copy(&keys[page][tile][place], from);
        start_copy(&values[page][tile][place], from + tiles * tile_area);
      }
    }
  }

  __device__ void keep_first_values(int count) {
    for (int item = count / tile_size * Room + warp_index(); item < pages * Room;
         item += TiledAttentionArgs::warps) {
      Half* tile = values[item / Room][item % Room];
      write_tile(tile, first_positions(read_tile(tile), count - item / Room * tile_size));
    }
  }
};

template <int Room>
__device__ void write_output(const Chunk& chunk, HalfQueries<Room>& queries, int first_query) {
  const int size = chunk.args.pages.head_size;
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    const float total = row_reduce(queries.softmax.total[slot], Sum());
    const int index = first_query + row_of_slot(slot);
    if (index >= chunk.count) continue;
    const Query query = chunk.query(index);
    write_row(queries.mixed, slot, 1 / total, query.in(chunk.args.output, size), size);
    if (tile_column(0) == 0)
      write_log_total(chunk.args, query, queries.softmax.maximum[slot], total);
  }
}

// The bound leaves the smallest heads few enough registers for three blocks to run at once.
template <int Room>
__global__ void __launch_bounds__((Room == 2 ? 3 * threads : threads))
    tiled_attention(TiledAttentionArgs args) {
  static_assert(2 * sizeof(Stage<Room>) == TiledAttentionArgs::shared_bytes(Room));
  constexpr int query_tiles = TiledAttentionArgs::query_tiles(Room);
  constexpr int step_keys = Stage<Room>::pages * tile_size;
  const Chunk chunk(args.attending);
  if (chunk.count <= 0) return;
  auto* stages = dynamic_shared<Stage<Room>>();
  stages[0].start_copies(chunk, chunk.first_page);

  const int first_query = warp_index() * query_tiles * tile_size;
  const bool has_queries = first_query < chunk.count;
  const int own_keys =
      has_queries ? chunk.query(first_query + query_tiles * tile_size - 1).end_key : 0;
  HalfQueries<Room> queries[query_tiles];
#pragma unroll
  for (int q = 0; q < query_tiles; ++q) queries[q].load(chunk, first_query + q * tile_size);

  for (int first_key = chunk.first_page * tile_size, side = 0; first_key < chunk.end_key;
       first_key += step_keys, side = 1 - side) {
    Stage<Room>& stage = stages[side];
    finish_copies();
    __syncthreads();  // and every warp has left the other stage
    if (first_key + step_keys < chunk.end_key) {
      stages[1 - side].start_copies(chunk, (first_key + step_keys) / tile_size);
    } else {
      stage.keep_first_values(chunk.end_key - first_key);
      __syncthreads();
    }
    if (first_key >= own_keys) continue;
    attend<Stage<Room>::pages>(
        chunk, queries, first_query, first_key,
        [&](int page, int tile) { return read_tile(stage.keys[page][tile]); },
        [&](int page, int tile) { return read_tile(stage.values[page][tile]); });
  }
#pragma unroll
  for (int q = 0; q < query_tiles; ++q)
    write_output(chunk, queries[q], first_query + q * tile_size);
}

const Registered rooms[] = {Registered(tiled_attention<2>, 2), Registered(tiled_attention<4>, 4),
                            Registered(tiled_attention<6>, 6), Registered(tiled_attention<8>, 8),
                            Registered(tiled_attention<16>, 16)};

}  // namespace
}  // namespace treadle::gpu
