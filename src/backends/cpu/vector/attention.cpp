// Attention with a running softmax over blocks of keys, so that scores never leave the first-level
// cache. Blocks are fixed by absolute position, and a masked key adds exactly zero, so a query's
// result doesn't depend on the queries beside it.

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/attention_task.h"
#include "backends/cpu/vector/targets.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/scores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t width = KvLayout::page_positions;
constexpr int64_t block_keys = 128;
constexpr int64_t block_pages = block_keys / width;
constexpr int max_tile_rows = 6;
constexpr int per_panel = width / lanes;

// How many panels of 16 columns fit in registers beside `rows` queries.
constexpr int panels_per_tile(int rows) {
  if (lanes == 16) return 4;
  return lanes == 8 && rows <= 2 ? 4 / rows : 1;
}

HWY_INLINE Floats load_widened(const float* from) {
  return load(from);
}

HWY_INLINE Floats load_widened(const hwy::float16_t* from) {
  return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<hwy::float16_t, FloatTag>(), from));
}

// Sums in registers: TileRows rows by Panels panels.
template <int TileRows, int Panels>
struct Tile {
  static constexpr int vectors = Panels * per_panel;
  Floats sums[TileRows][vectors];

  template <class Start>
  HWY_INLINE explicit Tile(const Start& start) {
    for_each(start);
  }

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < vectors; ++v) visit(sums[row][v], row, v * lanes);
    }
  }

  // Adds left[row][k] × panels[p][k][16] over k, and prefetches `ahead` bytes past the panels.
  template <class T>
  HWY_INLINE void multiply(const float* left, int64_t stride, const T* const (&panels)[Panels],
                           int64_t depth, int64_t ahead) {
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; ++k) {
      Floats right[vectors];
      TREADLE_UNROLL for (int v = 0; v < vectors; ++v) {
        const T* from = panels[v / per_panel] + k * width + v % per_panel * lanes;
        if (v % per_panel == 0) __builtin_prefetch(reinterpret_cast<const char*>(from) + ahead);
        right[v] = load_widened(from);
      }
      TREADLE_UNROLL for (int row = 0; row < TileRows; ++row) {
        const Floats factor = splat(left[row * stride + k]);
        TREADLE_UNROLL for (int v = 0; v < vectors; ++v) {
          sums[row][v] = hn::MulAdd(factor, right[v], sums[row][v]);
        }
      }
    }
  }
};

struct Query {
  int64_t row;
  int64_t head;
  int64_t position;
  int64_t first_key;  // it sees the keys from this
  int64_t end_key;    // up to this
  float maximum;
  float total;
};

HWY_INLINE void scale(const float* from, float factor, float* to, int64_t size) {
  int64_t i = 0;
  for (; i + lanes <= size; i += lanes) store(load(from + i) * splat(factor), to + i);
  if (i < size) store(load(from + i, size - i) * splat(factor), to + i, size - i);
}

// Runs one task over pages whose elements are T.
template <class T>
class Attender {
 public:
  Attender(const AttentionArgs& args, const AttentionTask& task, float* scratch)
      : args_(args),
        span_(*task.span),
        count_(task.queries),
        size_(args.cache.layout.head_size),
        stride_(args.cache.layout.padded_head_size()),
        head_offset_(args.cache.layout.head_offset(args.cache.layer, task.key_head)),
        distances_(relative_distances(args)),
        adjusted_(args.relative_bias.data != nullptr || !args.scored_heads.empty() ||
                  args.window.is_limited() || args.score_cap > 0 || args.slopes != nullptr ||
                  distances_ > 0),
        scaled_(scratch),
        mixed_(scaled_ + count_ * stride_),
        relative_scores_(mixed_ + count_ * stride_),
        relative_weights_(relative_scores_ + count_ * distances_) {
    const AttentionWindow window = args.window.masked(args.causal);
    const int64_t group = args.queries.columns / size_ / args.cache.layout.heads;
    int64_t row = task.first_query / group;
    for (int64_t index = 0, member = task.first_query % group; index < count_; ++index) {
      const int64_t position = span_.first_position + row;
      queries_[index] = {.row = span_.first_row + row,
                         .head = task.key_head * group + member,
                         .position = position,
                         .first_key = window.first_key(position),
                         .end_key = window.end_key(position, span_.key_count),
                         .maximum = std::numeric_limits<float>::lowest(),
                         .total = 0};
      scale(args.queries[queries_[index].row] + queries_[index].head * size_, args.scale,
            scaled_ + index * stride_, size_);
      if (++member < group) continue;
      member = 0;
      ++row;
    }
    std::fill_n(mixed_, count_ * stride_, 0.0F);
  }

  void run() {
    if (args_.relative_keys.data != nullptr) score_relative_keys();
    if (distances_ > 0) std::fill_n(relative_weights_, count_ * distances_, 0.0F);
    for (first_key_ = queries_[0].first_key / block_keys * block_keys;
         first_key_ < queries_[count_ - 1].end_key; first_key_ += block_keys) {
      for (int64_t first = 0; first < count_; first += max_tile_rows) {
        attend_tile<max_tile_rows>(first);
      }
    }
    if (args_.relative_values.data != nullptr) mix_relative_values();
    for (int64_t index = 0; index < count_; ++index) {
      const Query& query = queries_[index];
      scale(mixed_ + index * stride_, 1 / query.total, args_.output[query.row] + query.head * size_,
            size_);
    }
    if (args_.log_totals.data != nullptr) report_totals();
  }

 private:
  HWY_NOINLINE void report_totals() const {
    for (const Query& query : std::span(queries_, count_)) {
      args_.log_totals[query.row][query.head] = query.maximum + std::log(query.total);
    }
  }

  HWY_NOINLINE void score_relative_keys() const {
    for (int64_t index = 0; index < count_; ++index) {
      const float* query = scaled_ + index * stride_;
      for (int64_t entry = 0; entry < distances_; ++entry) {
        const float* key = args_.relative_keys[entry];
        Floats sum = splat(0);
        for (int64_t i = 0; i < size_; i += lanes) {
          sum = hn::MulAdd(load(query + i, size_ - i), load(key + i, size_ - i), sum);
        }
        relative_scores_[index * distances_ + entry] = sum_of(sum);
      }
    }
  }

  HWY_NOINLINE void mix_relative_values() const {
    for (int64_t index = 0; index < count_; ++index) {
      float* mixed = mixed_ + index * stride_;
      for (int64_t entry = 0; entry < distances_; ++entry) {
        const Floats weight = splat(weights_of(index)[entry]);
        const float* value = args_.relative_values[entry];
        for (int64_t i = 0; i < size_; i += lanes) {
          store(hn::MulAdd(weight, load(value + i, size_ - i), load(mixed + i)), mixed + i);
        }
      }
    }
  }

  // Of a page of the current block.
  const T* keys(int64_t page) const {
    return reinterpret_cast<const T*>(span_.pages[first_key_ / width + page]) + head_offset_;
  }

  float* weights_of(int64_t index) const { return relative_weights_ + index * distances_; }

  template <int TileRows>
  void attend_tile(int64_t first) {
    if constexpr (TileRows > 1) {
      if (count_ - first < TileRows) return attend_tile<TileRows - 1>(first);
    }
    const int64_t key_count =
        std::min(block_keys, queries_[first + TileRows - 1].end_key - first_key_);
    // Pages before the tile's window would add zeros.
    const int64_t first_page = std::max<int64_t>(queries_[first].first_key - first_key_, 0) / width;
    if (key_count <= first_page * width) return;
    constexpr int panels = panels_per_tile(TileRows);
    const int64_t pages = divide_up(key_count, width);
    score_pages<TileRows, panels>(first, first_page, pages);
    for (int row = 0; row < TileRows; ++row) {
      weigh(first + row, scores_[row] + first_page * width, first_key_ + first_page * width,
            (pages - first_page) * width);
    }
    int64_t column = 0;
    for (; column + panels * width <= stride_; column += panels * width) {
      mix<TileRows, panels>(first, column, first_page, key_count);
    }
    for (; column < stride_; column += width) {
      mix<TileRows, 1>(first, column, first_page, key_count);
    }
  }

  // One query has few sums to a page, and waits for each unless a tile takes all that are left.
  template <int TileRows, int Panels>
  void score_pages(int64_t first, int64_t page, int64_t pages) {
    for (; page + Panels <= pages; page += Panels) score<TileRows, Panels>(first, page);
    if constexpr (Panels > 1)
      score_pages<TileRows, TileRows == 1 ? Panels - 1 : 1>(first, page, pages);
  }

  // Multiplies queries by keys, and prefetches the same pages' values.
  template <int TileRows, int Panels>
  HWY_NOINLINE void score(int64_t first, int64_t page) {
    const T* panels[Panels];
    for (int p = 0; p < Panels; ++p) panels[p] = keys(page + p);
    Tile<TileRows, Panels> tile([](Floats& sum, int, int64_t) HWY_ATTR { sum = splat(0); });
    tile.multiply(scaled_ + first * stride_, stride_, panels, size_, stride_ * width * sizeof(T));
    tile.for_each([&](Floats& sum, int row, int64_t column)
                      HWY_ATTR { store(sum, &scores_[row][page * width + column]); });
  }

  // Turns a query's scores into weights, and rescales its sums if its maximum rose.
  void weigh(int64_t index, float* scores, int64_t first_key, int64_t count) {
    Query& query = queries_[index];
    const int64_t visible = std::clamp<int64_t>(query.end_key - first_key, 0, count);
    if (adjusted_) adjust(index, {scores, visible, first_key - query.position});
    for (int64_t i = visible / lanes * lanes; i < count; i += lanes) {
      const auto shown = hn::FirstN(floats, std::max<int64_t>(visible - i, 0));
      store(hn::IfThenElse(shown, load(scores + i), splat(-infinity)), scores + i);
    }
    Floats highest = splat(query.maximum);
    for (int64_t i = 0; i < count; i += lanes) highest = hn::Max(highest, load(scores + i));
    const float maximum = max_of(highest);
    Floats total = splat(0);
    for (int64_t i = 0; i < count; i += lanes) {
      const Floats weight = exp(load(scores + i) - splat(maximum));
      store(weight, scores + i);
      total = total + weight;
    }
    if (maximum > query.maximum && first_key_ > 0) {
      const float decay = hn::GetLane(exp(splat(query.maximum - maximum)));
      query.total *= decay;
      scale(mixed_ + index * stride_, decay, mixed_ + index * stride_, size_);
      if (distances_ > 0) scale(weights_of(index), decay, weights_of(index), distances_);
    }
    if (args_.relative_values.data != nullptr) {
      Scores{scores, visible, first_key - query.position}.sum_by_distance(
          weights_of(index), distances_, args_.relative_before);
    }
    query.maximum = maximum;
    query.total += sum_of(total);
  }

  // Makes products into scores, and hides those before the window.
  HWY_NOINLINE void adjust(int64_t index, const Scores& scores) const {
    const Query& query = queries_[index];
    if (args_.relative_keys.data != nullptr) {
      scores.add_by_distance(relative_scores_ + index * distances_, distances_,
                             args_.relative_before);
    }
    if (args_.score_cap > 0) scores.cap(args_.score_cap);
    if (const InputRows& bias = args_.relative_bias; bias.data != nullptr) {
      scores.add_by_distance(bias[query.head], bias.columns, bias.columns / 2);
    }
    if (args_.slopes != nullptr) scores.subtract_distances(args_.slopes[query.head]);
    const int64_t first_key = query.position + scores.distance;
    const int64_t hidden = std::clamp<int64_t>(query.first_key - first_key, 0, scores.count);
    std::fill_n(scores.data, hidden, -infinity);
    for (int64_t slot = 0; slot < std::ssize(args_.scored_heads); ++slot) {
      if (args_.scored_heads[slot] != query.head) continue;
      std::copy(scores.data + hidden, scores.data + scores.count,
                args_.scores[slot * args_.queries.rows + query.row] + first_key + hidden);
    }
  }

  // Multiplies weights by values, and prefetches the next block's keys.
  template <int TileRows, int Panels>
  HWY_NOINLINE void mix(int64_t first, int64_t first_column, int64_t first_page,
                        int64_t key_count) {
    float* mixed = mixed_ + first * stride_ + first_column;
    Tile<TileRows, Panels> tile([&](Floats& sum, int row, int64_t column)
                                    HWY_ATTR { sum = load(mixed + row * stride_ + column); });
    for (int64_t page = first_page; page * width < key_count; ++page) {
      const T* values = keys(page) + stride_ * width;
      const bool more = first_key_ + block_keys + page * width < span_.key_count;
      const T* next = more ? keys(page + block_pages) : values + stride_ * width;
      const T* panels[Panels];
      for (int p = 0; p < Panels; ++p) panels[p] = values + (first_column + p * width) * width;
      tile.multiply(&scores_[0][page * width], block_keys, panels,
                    std::min(width, key_count - page * width),
                    reinterpret_cast<intptr_t>(next) - reinterpret_cast<intptr_t>(values));
    }
    tile.for_each([&](Floats& sum, int row, int64_t column)
                      HWY_ATTR { store(sum, mixed + row * stride_ + column); });
  }

  alignas(64) float scores_[max_tile_rows][block_keys];
  Query queries_[AttentionTask::max_queries];
  const AttentionArgs& args_;
  const KvSpan& span_;
  int64_t count_;
  int64_t size_;
  int64_t stride_;
  int64_t head_offset_;
  int64_t distances_;
  bool adjusted_;            // whether scores need more than a causal mask
  float* scaled_;            // [queries][stride]: the queries times the scale
  float* mixed_;             // [queries][stride]: the weighted sums of values so far
  float* relative_scores_;   // [queries][distances]: the products with the relative keys
  float* relative_weights_;  // [queries][distances]: the sums of weights so far
  int64_t first_key_ = 0;
};

void attend(const AttentionArgs& args, const AttentionTask& task, float* scratch) {
  if (args.cache.layout.dtype == DType::float16) {
    Attender<hwy::float16_t>(args, task, scratch).run();
  } else {
    Attender<float>(args, task, scratch).run();
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(attend);

void CpuBackend::attention(const AttentionArgs& args) const {
  const KvLayout& layout = args.cache.layout;
  const int64_t group = args.queries.columns / layout.head_size / layout.heads;
  thread_local std::vector<AttentionTask> reused;
  std::vector<AttentionTask>& tasks = reused;  // the caller's, on whichever thread
  tasks.clear();
  for (const KvSpan& span : args.cache.spans) {
    const int64_t queries = span.rows * group;
    for (int64_t head = 0; head < layout.heads; ++head) {
      for (int64_t first = 0; first < queries; first += AttentionTask::max_queries) {
        tasks.push_back(
            {&span, head, first, std::min(AttentionTask::max_queries, queries - first)});
      }
    }
  }
  parallel_for(std::ssize(tasks), [&](int64_t index) {
    thread_local Tensor scratch;
    const int64_t needed =
        2 * AttentionTask::max_queries * (layout.padded_head_size() + relative_distances(args));
    if (scratch.element_count() < needed) scratch = Tensor::empty({needed});
    HWY_DYNAMIC_DISPATCH(attend)(args, tasks[index], scratch.data<float>());
  });
}

}  // namespace treadle::cpu
#endif
