// Launches attention. Lengths and positions go into tables and have little say in a launch, so that
// one step's graph serves the next.

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <vector>

#include "backends/gpu/attention/args.h"
#include "backends/gpu/gpu_backend.h"
#include "core/errors.h"

namespace treadle::gpu {
namespace {

constexpr int64_t tile_rows = Pages::positions;
constexpr int64_t max_count = int64_t{1} << 30;  // of rows or keys
static_assert(KvLayout::page_positions == Pages::positions);

int tiles_of(const KvLayout& layout) {
  if (layout.head_size > GeneralAttentionArgs::max_head_size) {
    fail<UnsupportedError>(
        "attention: a GPU takes heads of up to {} elements, not {}; run this model on the CPU",
        GeneralAttentionArgs::max_head_size, layout.head_size);
  }
  return static_cast<int>(divide_up(layout.head_size, tile_rows));
}

// Some of a view's spans, cut into pieces.
struct Cut {
  Pages pages{};
  int64_t pieces = 0;
  int64_t most_rows = 0;
  int64_t most_pages = 0;
  int64_t total_pages = 0;  // over the pieces
};

// The table holds nothing of the layer or the queries, so a step sends it once. A span's last piece
// comes first, because under a causal mask it has the most to do.
template <class Filter>
Cut cut(Queue& queue, const KvView& cache, int64_t piece_rows, Filter takes) {
  const int tiles = tiles_of(cache.layout);
  Cut result;
  int64_t addresses = 0;
  for (const KvSpan& span : cache.spans) {
    if (!takes(span)) continue;
    if (std::max({span.first_row, span.first_position, span.key_count}) + span.rows > max_count)
      fail<UnsupportedError>("attention: a GPU takes up to {} rows and keys at once", max_count);
    const int64_t pieces = span.rows <= piece_rows ? 1 : divide_up(span.rows, piece_rows);
    const int64_t pages = divide_up(span.key_count, Pages::positions);
    result.pieces += pieces;
    result.most_rows = std::max(result.most_rows, std::min(span.rows, piece_rows));
    result.most_pages = std::max(result.most_pages, pages);
    result.total_pages += pieces * pages;
    addresses += pages;
  }
  if (result.pieces == 0) return result;

  thread_local std::vector<std::byte> reused;
  const size_t pieces_bytes = result.pieces * sizeof(SpanPiece);
  const size_t bytes = pieces_bytes + addresses * sizeof(std::byte*);
  if (reused.size() < bytes) reused.resize(bytes);
  std::byte* const table = reused.data();
  std::byte* next = table + pieces_bytes;
  int64_t first_page = 0;
  for (const KvSpan& span : cache.spans) {
    if (!takes(span)) continue;
    for (int64_t row = 0; row < span.rows; row += piece_rows) {
      const SpanPiece piece{static_cast<int32_t>(span.first_row + row),
                            static_cast<int32_t>(std::min(piece_rows, span.rows - row)),
                            static_cast<int32_t>(span.first_position + row),
                            static_cast<int32_t>(span.key_count), first_page};
      std::memcpy(next -= sizeof(SpanPiece), &piece, sizeof(SpanPiece));
    }
    const int64_t pages = divide_up(span.key_count, Pages::positions);
    std::memcpy(table + pieces_bytes + first_page * sizeof(std::byte*), span.pages,
                pages * sizeof(std::byte*));
    first_page += pages;
  }
  const std::byte* sent = queue.table(std::span<const std::byte>(table, bytes));
  result.pages = {.pieces = reinterpret_cast<const SpanPiece*>(sent),
                  .addresses = reinterpret_cast<std::byte* const*>(sent + pieces_bytes),
                  .layer_offset = cache.layout.head_offset(cache.layer, 0),
                  .heads = static_cast<int32_t>(cache.layout.heads),
                  .head_size = static_cast<int32_t>(cache.layout.head_size),
                  .tiles = tiles};
  return result;
}

Cut cut_all(Queue& queue, const KvView& cache) {
  return cut(queue, cache, tile_rows, [](const KvSpan&) { return true; });
}

int64_t group_of(const AttentionArgs& args) {
  return args.queries.columns / (args.cache.layout.heads * args.cache.layout.head_size);
}

Attending attending(const AttentionArgs& args, const Cut& spans, int64_t chunk_queries) {
  const int64_t group = group_of(args);
  const AttentionWindow window = args.window.masked(args.causal);
  return {.pages = spans.pages,
          .queries = args.queries,
          .relative_bias = args.relative_bias,
          .output = args.output,
          .log_totals = args.log_totals,
          .slopes = args.slopes,
          .scale = args.scale,
          .score_cap = args.score_cap,
          .before = static_cast<int32_t>(std::min(window.before, max_count - 1)),
          .after = static_cast<int32_t>(std::min(window.after, max_count - 1)),
          .group = Divisor::of(group),
          .chunks = Divisor::of(divide_up(spans.most_rows * group, chunk_queries)),
          .chunk_queries = static_cast<int32_t>(chunk_queries)};
}

template <class Filter>
void launch_tiled(Queue& queue, const AttentionArgs& args, Filter takes) {
  const int room = room_for(tiles_of(args.cache.layout));
  const int chunk_queries = TiledAttentionArgs::chunk_queries(room);
  const Cut spans = cut(queue, args.cache, chunk_queries, takes);
  if (spans.pieces == 0) return;
  const Attending common = attending(args, spans, chunk_queries);
  queue.launch(TiledAttentionArgs{common},
               {.blocks = {spans.pieces, args.cache.layout.heads * common.chunks.value},
                .threads = TiledAttentionArgs::warps * queue.facts().warp_size,
                .shared_bytes = TiledAttentionArgs::shared_bytes(room),
                .variant = room});
}

// How many blocks share a chunk's keys: enough to fill the device, and more where a few spans are
// much longer than the rest.
int64_t splits_for(const Cut& spans, int64_t chunks, int64_t device_blocks) {
  constexpr int64_t max_splits = 32;
  constexpr int64_t max_skew = 16;
  constexpr int64_t short_pages = 16;
  if (chunks > Queue::counter_count) return 1;
  const uint64_t skew = std::clamp<int64_t>(
      spans.most_pages / (spans.total_pages / spans.pieces + short_pages), 1, max_skew);
  return std::clamp<int64_t>(device_blocks * static_cast<int64_t>(std::bit_floor(skew)) / chunks, 1,
                             max_splits);
}

void launch_split(Queue& queue, const AttentionArgs& args, const Cut& spans) {
  if (spans.pieces == 0) return;
  const DeviceFacts& facts = queue.facts();
  const int tiles = spans.pages.tiles;
  const bool floats = args.cache.layout.dtype == DType::float32;
  const int64_t stride = SplitAttentionArgs::part_stride(tiles);
  const auto shared_bytes = [&](int64_t warps, int64_t queries) {
    const int64_t staged =
        SplitAttentionArgs::query_floats(tiles) + warps * SplitAttentionArgs::warp_floats(tiles);
    return (warps * queries * stride + (floats ? staged : 0)) * int64_t{sizeof(float)};
  };
  const int64_t shared_limit = facts.max_shared_bytes - 1024;  // less the kernel's own
  int64_t queries = std::min(spans.most_rows * group_of(args), tile_rows);
  if (shared_bytes(1, queries) > shared_limit) queries = divide_up(queries, 2);

  const Attending common = attending(args, spans, queries);
  const int64_t piece_chunks = args.cache.layout.heads * common.chunks.value;
  const int64_t chunks = spans.pieces * piece_chunks;
  // One full block on each multiprocessor has enough loads in flight.
  int64_t warps = SplitAttentionArgs::max_threads / facts.warp_size;
  const int64_t device_warps = warps * facts.multiprocessors;
  while (warps > 1 &&
         (chunks * warps > device_warps || shared_bytes(warps, queries) > shared_limit)) {
    warps /= 2;
  }
  const int64_t splits = splits_for(spans, chunks, device_warps / warps);
  SplitAttentionArgs split{common, Divisor::of(spans.pages.head_size), nullptr, nullptr};
  if (splits > 1) {
    split.parts = queue.scratch<float>(chunks * splits * queries * stride);
    split.counters = queue.counters();
  }
  queue.launch(split, {.blocks = {spans.pieces, piece_chunks, splits},
                       .threads = static_cast<int>(warps) * facts.warp_size,
                       .shared_bytes = shared_bytes(warps, queries),
                       .variant = floats ? SplitAttentionArgs::float32_variant : room_for(tiles)});
}

RelativeRows relative_rows(const AttentionArgs& args) {
  return {args.relative_keys, args.relative_values, args.relative_before};
}

void launch_general(Queue& queue, const AttentionArgs& args) {
  const Cut spans = cut_all(queue, args.cache);
  if (spans.pieces == 0) return;
  queue.launch(GeneralAttentionArgs{attending(args, spans, 1), relative_rows(args)},
               {.blocks = {spans.pieces, args.cache.layout.heads * group_of(args), spans.most_rows},
                .threads = GeneralAttentionArgs::threads,
                .variant = static_cast<int>(args.cache.layout.dtype)});
}

void launch_scores(Queue& queue, const AttentionArgs& args) {
  const Cut spans = cut_all(queue, args.cache);
  if (spans.pieces == 0) return;
  const int64_t blocks = std::clamp<int64_t>(args.scores.columns / (4 * Pages::positions), 1, 32);
  queue.launch(ScoresArgs{attending(args, spans, 1), relative_rows(args),
                          queue.table(args.scored_heads), args.scores},
               {.blocks = {spans.pieces, std::ssize(args.scored_heads), blocks},
                .threads = ScoresArgs::threads,
                .variant = static_cast<int>(args.cache.layout.dtype)});
}

}  // namespace

void GpuBackend::store_keys_values(InputRows keys, InputRows values, const KvView& cache) const {
  Queue queue(device());
  const Cut spans = cut_all(queue, cache);
  const int64_t threads = cache.layout.heads * spans.pages.tiles * queue.facts().warp_size;
  queue.launch(StorePagesArgs{spans.pages, keys, values},
               {.blocks = {spans.pieces, divide_up(threads, StorePagesArgs::threads)},
                .threads = StorePagesArgs::threads,
                .variant = static_cast<int>(cache.layout.dtype)});
}

void GpuBackend::attention(const AttentionArgs& args) const {
  Queue queue(device());
  const int64_t group = group_of(args);
  const bool halves = args.cache.layout.dtype == DType::float16;
  const auto is_tiled = [&](const KvSpan& span) {
    return halves && span.rows > 1 && span.rows * group > 4 * tile_rows;
  };
  if (args.relative_keys.data != nullptr || args.relative_values.data != nullptr ||
      tiles_of(args.cache.layout) > max_head_tiles) {
    launch_general(queue, args);
  } else {
    launch_tiled(queue, args, is_tiled);
    launch_split(queue, args, cut(queue, args.cache, tile_rows, std::not_fn(is_tiled)));
  }
  if (!args.scored_heads.empty()) launch_scores(queue, args);
}

}  // namespace treadle::gpu
