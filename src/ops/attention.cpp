#include "ops/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/storage.h"
#include "ops/decomposed_attention.h"
#include "ops/door.h"
#include "treadle/elementwise.h"

namespace treadle {
namespace {

struct CacheOp : CheckedOp {
  const KvView& cache;

  explicit CacheOp(const KvView& view) : cache(view) {}

  // Returns the number of rows that the spans cover.
  int64_t check_cache() const {
    const KvLayout& layout = cache.layout;
    require(layout.heads > 0 && layout.head_size > 0 && cache.layer >= 0 &&
                cache.layer < layout.layers &&
                (layout.dtype == DType::float32 || layout.dtype == DType::float16),
            "cannot use layer {} of a {} cache of {} layers with {} heads of size {}", cache.layer,
            name_of(layout.dtype), layout.layers, layout.heads, layout.head_size);
    int64_t rows = 0;
    for (const KvSpan& span : cache.spans) {
      require(
          span.first_row == rows && span.rows > 0 && span.first_position >= 0 && span.key_count > 0,
          "the span after row {} has {} rows from row {}, and {} keys", rows, span.rows,
          span.first_row, span.key_count);
      rows += span.rows;
    }
    return rows;
  }

  void require_rows_among_keys() const {
    for (const KvSpan& span : cache.spans) {
      require(span.first_position + span.rows <= span.key_count,
              "{} rows from position {} pass the end of {} keys", span.rows, span.first_position,
              span.key_count);
    }
  }
};

// Inputs: the keys, the values. It writes pages, and its output is empty.
struct StoreKeysValues final : CacheOp {
  using CacheOp::CacheOp;
  std::string_view name() const override { return "store_keys_values"; }

  OutputTypes check(Inputs inputs) const override {
    const int64_t rows = check_cache();
    require_rows_among_keys();
    require_rows(inputs[0], "the keys", rows, cache.layout.heads * cache.layout.head_size);
    require_rows(inputs[1], "the values", rows, inputs[0].size(1));
    return TensorType{{0}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs /*outputs*/) const override {
    backend.store_keys_values(input_rows(inputs[0]), input_rows(inputs[1]), cache);
  }
};

using AttentionInputs = std::array<TensorReference, 5>;

AttentionInputs inputs_of(const Tensor& queries, const AttentionOptions& options) {
  return {queries, options.relative_bias, options.slopes, options.relative_keys,
          options.relative_values};
}

// Takes `inputs_of` its options.
struct Attend final : CacheOp {
  const AttentionOptions& options;
  const Tensor& log_totals;  // filled in, if defined

  Attend(const KvView& view, const AttentionOptions& chosen, const Tensor& totals = absent)
      : CacheOp(view), options(chosen), log_totals(totals) {}
  std::string_view name() const override { return "attention"; }

  void check_options(int64_t heads) const {
    if (options.relative_bias.defined()) {
      require_rows(options.relative_bias, "the relative bias", heads);
      require(options.relative_bias.size(1) % 2 == 1,
              "the relative bias needs an odd width, not {}", options.relative_bias.size(1));
    }
    require(options.window.before >= 0 && options.window.after >= 0,
            "a window can't have {} keys before the query and {} after", options.window.before,
            options.window.after);
    require(options.score_cap == 0 || (options.score_cap > 0 && std::isnormal(options.score_cap)),
            "the cap on scores must be finite and above 0, not {}", options.score_cap);
    if (options.slopes.defined()) require_vector(options.slopes, "the slopes", heads);
    int64_t distances = -1;
    for (const Tensor* table : {&options.relative_keys, &options.relative_values}) {
      if (!table->defined()) continue;
      require_rows(*table, "relative keys or values", distances, cache.layout.head_size);
      distances = table->size(0);
      require(options.relative_before >= 0 && options.relative_before < distances,
              "relative keys or values of {} rows have no row {} for the query's own position",
              distances, options.relative_before);
    }
  }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the queries", check_cache());
    const int64_t width = inputs[0].size(1);
    const KvLayout& layout = cache.layout;
    require(width > 0 && width % (layout.heads * layout.head_size) == 0,
            "queries of width {} can't share {} key heads of size {}", width, layout.heads,
            layout.head_size);
    check_options(width / layout.head_size);
    if (options.causal || options.window.is_limited()) require_rows_among_keys();
    if (!options.scored_heads.empty()) {
      require(options.scores.device() == inputs[0].device(), "the scores are on another device");
      require_rows(options.scores, "the scores",
                   std::ssize(options.scored_heads) * inputs[0].size(0));
      for (const KvSpan& span : cache.spans) {
        require(span.key_count <= options.scores.size(1), "{} keys don't fit {} columns of scores",
                span.key_count, options.scores.size(1));
      }
    }
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.attention({.queries = input_rows(inputs[0]),
                       .cache = cache,
                       .scale = options.scale,
                       .causal = options.causal,
                       .relative_bias = input_rows(inputs[1]),
                       .scored_heads = options.scored_heads,
                       .scores = output_rows(options.scores),
                       .output = output_rows(outputs[0]),
                       .window = options.window,
                       .score_cap = options.score_cap,
                       .slopes = inputs[2].data<float>(),
                       .relative_keys = input_rows(inputs[3]),
                       .relative_values = input_rows(inputs[4]),
                       .relative_before = options.relative_before,
                       .log_totals = output_rows(log_totals)});
  }

  profile::Work work(Inputs inputs) const override {
    const int64_t layer_bytes = cache.layout.page_bytes() / cache.layout.layers;
    const AttentionWindow window = options.window.masked(options.causal);
    profile::Work work;
    for (const KvSpan& span : cache.spans) {
      const auto keys_of = [&](int64_t first_row, int64_t last_row) {
        return window.end_key(span.first_position + last_row, span.key_count) -
               window.first_key(span.first_position + first_row);
      };
      for (int64_t row = 0; row < span.rows; ++row) {
        work.operations += 4 * keys_of(row, row) * inputs[0].size(1);
      }
      work.bytes += keys_of(0, span.rows - 1) * layer_bytes / KvLayout::page_positions;
    }
    return work;
  }
};

}  // namespace

void store_keys_values(const Tensor& keys, const Tensor& values, const KvView& cache) {
  dispatch(StoreKeysValues(cache), {keys, values});
}

Tensor attention(const Tensor& queries, const KvView& cache, const AttentionOptions& options) {
  return dispatch(Attend(cache, options), inputs_of(queries, options));
}

// Each side has its own softmax, and then gets its share of the two denominators.
Tensor merged_attention(const Tensor& queries, const KvView& cache, const KvView& memory,
                        const AttentionOptions& options) {
  const int64_t head_size = cache.layout.head_size;
  if (queries.rank() != 2 || head_size < 1 || memory.layout.head_size != head_size) {
    fail<ArgumentError>("merged_attention: queries {} can't meet heads of sizes {} and {}",
                        queries.shape(), head_size, memory.layout.head_size);
  }
  const Shape heads{queries.size(0), queries.size(1) / head_size};
  const auto attend = [&](const KvView& view, const AttentionOptions& chosen) {
    const Tensor totals = Tensor::empty(heads, DType::float32, queries.device());
    const Tensor mixed = dispatch(Attend(view, chosen, totals), inputs_of(queries, chosen));
    return std::pair{reshape(mixed, {heads[0], heads[1], head_size}), expand_dims(totals, 2)};
  };
  AttentionOptions unscored = options;
  unscored.scored_heads = {};
  const auto [own, own_totals] = attend(cache, unscored);
  const auto [remembered, remembered_totals] = attend(memory, {.scale = options.scale,
                                                               .score_cap = options.score_cap,
                                                               .scored_heads = options.scored_heads,
                                                               .scores = options.scores});
  const Tensor lead = own_totals - remembered_totals;
  return reshape(own * sigmoid(lead) + remembered * sigmoid(-lead), queries.shape());
}

// The keys and values go through pages that last for this call.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 std::span<const int64_t> lengths, int64_t head_size,
                 const AttentionOptions& options, DType page_dtype) {
  const KvLayout layout{.heads = keys.shape()[1] / std::max<int64_t>(head_size, 1),
                        .head_size = head_size,
                        .dtype = page_dtype};
  int64_t page_count = 0;
  for (const int64_t length : lengths) {
    if (length < 1) fail<ArgumentError>("attention: a sequence has length {}", length);
    page_count += divide_up(length, KvLayout::page_positions);
  }
  if (page_count > 0 &&
      (is_recording() || tracks({keys, values}) || tracks(inputs_of(queries, options)))) {
    const KvView nothing{.layout = layout};
    Attend(nothing, options).check_options(queries.shape()[1] / std::max<int64_t>(head_size, 1));
    return decomposed_attention(queries, keys, values, lengths, head_size, options);
  }
  const auto memory = Storage::allocate(page_count * layout.page_bytes(), keys.device());
  std::vector<std::byte*> pages(page_count);
  for (int64_t page = 0; page < page_count; ++page) {
    pages[page] = memory->data() + page * layout.page_bytes();
  }
  std::vector<KvSpan> spans;
  KvSpan span{.pages = pages.data()};
  for (const int64_t length : lengths) {
    span.rows = span.key_count = length;
    spans.push_back(span);
    span.first_row += length;
    span.pages += divide_up(length, KvLayout::page_positions);
  }
  const KvView cache{.layout = layout, .spans = spans};
  store_keys_values(keys, values, cache);
  return attention(queries, cache, options);
}

}  // namespace treadle
