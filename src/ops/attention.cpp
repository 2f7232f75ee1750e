#include "ops/attention.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/storage.h"
#include "ops/door.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"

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

// Inputs: the queries, the relative bias.
struct Attend final : CacheOp {
  const AttentionOptions& options;

  Attend(const KvView& view, const AttentionOptions& chosen) : CacheOp(view), options(chosen) {}
  std::string_view name() const override { return "attention"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the queries", check_cache());
    const int64_t width = inputs[0].size(1);
    const KvLayout& layout = cache.layout;
    require(width > 0 && width % (layout.heads * layout.head_size) == 0,
            "queries of width {} can't share {} key heads of size {}", width, layout.heads,
            layout.head_size);
    if (options.causal) require_rows_among_keys();
    if (inputs[1].defined()) {
      require_rows(inputs[1], "the relative bias", width / layout.head_size);
      require(inputs[1].size(1) % 2 == 1, "the relative bias needs an odd width, not {}",
              inputs[1].size(1));
    }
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
                       .output = output_rows(outputs[0])});
  }

  profile::Work work(Inputs inputs) const override {
    const int64_t layer_bytes = cache.layout.page_bytes() / cache.layout.layers;
    profile::Work work;
    for (const KvSpan& span : cache.spans) {
      const int64_t pairs = options.causal
                                ? span.rows * (2 * span.first_position + span.rows + 1) / 2
                                : span.rows * span.key_count;
      work.operations += 4 * pairs * inputs[0].size(1);
      work.bytes += span.key_count * layer_bytes / KvLayout::page_positions;
    }
    return work;
  }
};

struct RotaryAngles final : ValueOp<RotaryAngles> {
  std::string_view name() const override { return "rotary_angles"; }

  OutputTypes check(Inputs inputs) const override {
    require_list(inputs[0], "the positions");
    require_vector(inputs[1], "the frequencies");
    return TensorType{{inputs[0].size(0), 2 * inputs[1].size(0)}};
  }
  Device device_for(Inputs inputs) const override { return inputs[1].device(); }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.rotary_angles(inputs[0].data<int32_t>(), inputs[1].data<float>(),
                          output_rows(outputs[0]));
  }
};

// Its output may be its input.
struct Rotate final : ValueOp<Rotate> {
  std::string_view name() const override { return "rotate"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the heads");
    require_rows(inputs[1], "the angles", inputs[0].size(0));
    const int64_t size = inputs[1].size(1);
    require(size > 0 && size % 2 == 0 && inputs[0].size(1) % size == 0,
            "rows of width {} aren't whole heads of the even size {}", inputs[0].size(1), size);
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.rotate(input_rows(inputs[0]), input_rows(inputs[1]), output_rows(outputs[0]));
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {Positions::bit(1)}}; }
  Tensors gradients(const Backward& backward) const override {
    const Tensors halves = split(backward.inputs[1], 2, 1);
    const Tensor back = contiguous(concat({halves[0], -halves[1]}, 1));
    return {dispatch(Rotate(), {contiguous(backward.gradient()), back})};
  }
};

// Neighbouring sequences of one length go through the general attention as one batch.
Tensor decomposed_attention(const Tensors& operands, std::span<const int64_t> lengths,
                            int64_t head_size, const AttentionOptions& options) {
  if (options.relative_bias.defined() || !options.scored_heads.empty()) {
    fail<UnsupportedError>(
        "attention: a relative bias or a probe rules out gradients and recording");
  }
  std::vector<int64_t> run_lengths;
  std::vector<int64_t> run_ends;
  int64_t rows = 0;
  for (size_t index = 0; index < lengths.size(); ++index) {
    rows += lengths[index];
    if (index + 1 < lengths.size() && lengths[index + 1] == lengths[index]) continue;
    run_lengths.push_back(lengths[index]);
    run_ends.push_back(rows);
  }
  std::vector<Tensors> runs;
  for (const Tensor& operand : operands) runs.push_back(split_at(operand, run_ends));
  Tensors results;
  for (size_t run = 0; run < run_lengths.size(); ++run) {
    const auto by_heads = [&](size_t operand) {
      const Tensor& part = runs[operand][run];
      return swapaxes(reshape(part, {-1, run_lengths[run], part.size(1) / head_size, head_size}), 1,
                      2);
    };
    const Tensor attended =
        nn::scaled_dot_product_attention(by_heads(0), by_heads(1), by_heads(2),
                                         {.is_causal = options.causal, .scale = options.scale});
    results.push_back(reshape(swapaxes(attended, 1, 2), runs[0][run].shape()));
  }
  return contiguous(results.size() == 1 ? results[0] : concat(results));
}

}  // namespace

void store_keys_values(const Tensor& keys, const Tensor& values, const KvView& cache) {
  dispatch(StoreKeysValues(cache), {keys, values});
}

Tensor attention(const Tensor& queries, const KvView& cache, const AttentionOptions& options) {
  return dispatch(Attend(cache, options), {queries, options.relative_bias});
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
  if (page_count > 0 && (is_recording() || tracks({queries, keys, values}))) {
    return decomposed_attention({queries, keys, values}, lengths, head_size, options);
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

Tensor rotary_angles(const Tensor& positions, const Tensor& frequencies) {
  return dispatch(RotaryAngles(), {positions, frequencies});
}

Tensor rotate(const Tensor& rows, int64_t columns, const Tensor& angles) {
  const Tensor heads = slice(rows, 1, 0, columns);
  const std::array<TensorReference, 2> inputs{heads, angles};
  if (!tracks(inputs)) {
    dispatch_into(Rotate(), inputs, heads);
    return rows;
  }
  return contiguous(concat({dispatch(Rotate(), inputs), slice(rows, 1, columns, rows.size(1))}, 1));
}

}  // namespace treadle
