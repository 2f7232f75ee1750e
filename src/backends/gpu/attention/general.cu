// Kernels that take one query through pages element by element, in float32, with every option.

#include "backends/gpu/attention/attend.cuh"
#include "backends/gpu/device/registry.cuh"

namespace treadle::gpu {
namespace {

// Null if there is no such table.
__device__ const float* relative_row(const InputRows& table, int64_t before, int distance) {
  if (table.data == nullptr) return nullptr;
  const int64_t row = before + distance;
  return table[row < 0 ? 0 : row < table.rows ? row : table.rows - 1];
}

// With the key at this lane's `slot` of a page. It may be anything if the query doesn't see that.
template <class T>
__device__ float score_of(const Attending& args, const RelativeRows& relative, const Query& query,
                          const T* keys, int first_key, int slot) {
  const int key = first_key + row_of_slot(slot);
  const float* elements = query.in(args.queries, args.pages.head_size);
  const float* added = relative_row(relative.keys, relative.before, key - query.position);
  float sum = 0;
  for (int tile = 0; tile < args.pages.tiles; ++tile) {
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      const int column = tile * tile_size + tile_column(i);
      if (row_slot(i) != slot || column >= args.pages.head_size) continue;
      const float stored = to_float(keys[tile * tile_area + place_in_tile<T>(i)]);
      sum += elements[column] * (added == nullptr ? stored : stored + added[column]);
    }
  }
  float score = row_reduce(sum, Sum()) * args.scale;
  if (args.score_cap > 0) score = fast_tanh(score / args.score_cap) * args.score_cap;
  if (args.relative_bias.data != nullptr) score += query.bias(args.relative_bias, key);
  if (args.slopes == nullptr) return score;
  return score - args.slopes[query.head] * fabsf(static_cast<float>(key - query.position));
}

// What one warp makes of its pages. Scores are in powers of two.
struct WarpPart {
  float sums[GeneralAttentionArgs::max_head_size];  // each belongs to one lane
  float scores[tile_size];                          // of the current page
  float maximum;
  float total;
};

struct WarpParts {
  WarpPart of_warp[GeneralAttentionArgs::threads / warp_size];
};

// Adds a page's values to the part's sums, which it first multiplies by `decay`.
template <class T>
__device__ void mix(const GeneralAttentionArgs& all, const Query& query, const T* values,
                    int first_key, float maximum, float decay, WarpPart& part) {
  const Pages& pages = all.attending.pages;
  float weights[tile_elements];
#pragma unroll
  for (int i = 0; i < tile_elements; ++i)
    weights[i] = fast_exp2(part.scores[tile_column(i)] - maximum);
  for (int tile = 0; tile < pages.tiles; ++tile) {
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      const int column = tile * tile_size + row_of_slot(slot);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < tile_elements; ++i) {
        const int key = first_key + tile_column(i);
        if (row_slot(i) != slot || column >= pages.head_size || !query.sees(key)) continue;
        const float* added =
            relative_row(all.relative.values, all.relative.before, key - query.position);
        const float stored = to_float(values[tile * tile_area + place_in_tile<T>(i)]);
        sum += weights[i] * (added == nullptr ? stored : stored + added[column]);
      }
      sum = row_reduce(sum, Sum());
      if (tile_column(0) == 0) part.sums[column] = part.sums[column] * decay + sum;
    }
  }
}

template <class T>
__device__ void attend_own_pages(const GeneralAttentionArgs& all, const Query& query,
                                 const HeadPages<const T>& pages, WarpPart& part) {
  const Attending& args = all.attending;
  for (int i = lane_index(); i < args.pages.tiles * tile_size; i += warp_size) part.sums[i] = 0;
  float maximum = lowest_float;
  float total = 0;
  for (int page = query.first_key / tile_size + warp_index(); page < pages_for(query.end_key);
       page += GeneralAttentionArgs::threads / warp_size) {
    const int first_key = page * tile_size;
#pragma unroll
    for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
      const float score = score_of(args, all.relative, query, pages[page], first_key, slot);
      const int key = row_of_slot(slot);
      if (tile_column(0) != 0) continue;
      part.scores[key] = query.sees(first_key + key) ? score * log2_e : -infinity;
    }
    sync_warp();
    float highest = maximum;
    for (const float score : part.scores) highest = fmaxf(highest, score);
    const float decay = fast_exp2(maximum - highest);
    maximum = highest;
    total *= decay;
    for (const float score : part.scores) total += fast_exp2(score - maximum);
    mix(all, query, pages[page] + args.pages.tiles * tile_area, first_key, maximum, decay, part);
    sync_warp();
  }
  if (lane_index() != 0) return;
  part.maximum = maximum;
  part.total = total;
}

template <class T>
__global__ void __launch_bounds__(GeneralAttentionArgs::threads)
    general_attention(GeneralAttentionArgs all) {
  const Attending& args = all.attending;
  const SpanPiece piece = args.pages.pieces[blockIdx.x];
  const int row = static_cast<int>(blockIdx.z);
  if (row >= piece.rows) return;
  const Query query = query_of(args, piece, row, static_cast<int>(blockIdx.y));
  auto& parts = shared<WarpParts>().of_warp;
  attend_own_pages(all, query, HeadPages<const T>(args.pages, piece, query.head / args.group.value),
                   parts[warp_index()]);
  __syncthreads();
  float maximum = lowest_float;
  for (const WarpPart& part : parts) maximum = fmaxf(maximum, part.maximum);
  float total = 0;
  for (const WarpPart& part : parts) total += part.total * fast_exp2(part.maximum - maximum);
  for (int column = static_cast<int>(threadIdx.x); column < args.pages.head_size;
       column += GeneralAttentionArgs::threads) {
    float sum = 0;
    for (const WarpPart& part : parts) sum += part.sums[column] * fast_exp2(part.maximum - maximum);
    query.in(args.output, args.pages.head_size)[column] = sum / total;
  }
  if (threadIdx.x == 0) write_log_total(args, query, maximum, total);
}

// Scores are seldom asked for, so they are found again here, and cost attention nothing.
template <class T>
__global__ void __launch_bounds__(ScoresArgs::threads) attention_scores(ScoresArgs all) {
  const Attending& args = all.attending;
  const int head = all.heads[blockIdx.y];
  if (head < 0 || head / args.group.value >= args.pages.heads) return;
  const SpanPiece piece = args.pages.pieces[blockIdx.x];
  const HeadPages<const T> pages(args.pages, piece, head / args.group.value);
  constexpr int warps = ScoresArgs::threads / warp_size;
  for (int page = static_cast<int>(blockIdx.z) * warps + warp_index();
       page < pages_for(piece.key_count); page += static_cast<int>(gridDim.z) * warps) {
    const int first_key = page * tile_size;
    for (int row = 0; row < piece.rows; ++row) {
      const Query query = query_of(args, piece, row, head);
      if (first_key + tile_size <= query.first_key || first_key >= query.end_key) continue;
#pragma unroll
      for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
        const float score = score_of(args, all.relative, query, pages[page], first_key, slot);
        const int key = first_key + row_of_slot(slot);
        if (tile_column(0) != 0 || !query.sees(key)) continue;
        all.scores[blockIdx.y * args.queries.rows + query.row][key] = score;
      }
    }
  }
}

const Registered attend_floats(general_attention<float>, static_cast<int>(DType::float32));
const Registered attend_halves(general_attention<Half>, static_cast<int>(DType::float16));
const Registered score_floats(attention_scores<float>, static_cast<int>(DType::float32));
const Registered score_halves(attention_scores<Half>, static_cast<int>(DType::float16));

}  // namespace
}  // namespace treadle::gpu
