// The GPU's pages and attention, against float64.

#include <numeric>

#include "core/float16.h"
#include "core/gpu/queue.h"
#include "gpu/strided_rows.h"
#include "support/errors.h"

namespace treadle::testing {
namespace {

// Its queries are at the last `rows` positions, or at the first if attention isn't causal.
struct Sequence {
  int64_t rows;
  int64_t keys;
};

struct Case {
  DType dtype = DType::float16;
  int64_t key_heads = 1;
  int64_t group = 1;
  int64_t size = 16;
  std::vector<Sequence> sequences;
  bool causal = false;
  int64_t reach = -1;  // of the relative bias, if there is one
  AttentionWindow window;
  float score_cap = 0;
  bool sloped = false;
  // Each has 9 rows, of which the seventh is for the query's own position.
  bool relative_keys = false;
  bool relative_values = false;
  bool log_totals = false;
  std::vector<int32_t> scored_heads;
  float scale = 0;  // or else 1 / √size
  float query_deviation = 1;
  float key_deviation = 1;
  float value_deviation = 1;
  double tolerance = 0;  // or else the dtype's
};

// A case's keys and values in the second layer of pages that are scattered, and otherwise all NaN.
class Problem {
 public:
  explicit Problem(const Case& chosen)
      : case_(chosen),
        layout_{2, case_.key_heads, case_.size, case_.dtype},
        heads_(case_.key_heads * case_.group),
        width_(case_.key_heads * case_.size) {
    if (case_.scale == 0) case_.scale = 1 / std::sqrt(static_cast<float>(case_.size));
    int64_t pages = 0;
    for (const Sequence sequence : case_.sequences) pages += divide_up(sequence.keys, 16);
    const std::vector<int32_t> nans(pages * layout_.page_bytes() / 4, -1);
    memory_ = on_gpu(from_values(nans, {std::ssize(nans)}));
    for (int64_t page = 0; page < pages; ++page)
      addresses_.push_back(memory_.data<std::byte>() + page * layout_.page_bytes());
    std::shuffle(addresses_.begin(), addresses_.end(), std::mt19937(1));
    std::byte* const* next = addresses_.data();
    for (const auto [rows, keys] : case_.sequences) {
      spans_.push_back({rows_, rows, case_.causal ? keys - rows : 0, keys, next});
      const auto seed = static_cast<unsigned>(2 * spans_.size());
      keys_.push_back(gaussian_values(keys * width_, seed, case_.key_deviation));
      values_.push_back(gaussian_values(keys * width_, seed + 1, case_.value_deviation));
      next += divide_up(keys, 16);
      rows_ += rows;
      most_keys_ = std::max(most_keys_, keys);
    }
    queries_ = gaussian_values(rows_ * heads_ * case_.size, 0, case_.query_deviation);
    if (case_.reach >= 0) bias_ = gaussian_values(heads_ * (2 * case_.reach + 1), 1);
    for (int64_t head = 0; case_.sloped && head < heads_; ++head)
      slopes_.push_back(std::exp2(-1 - 1.5F * static_cast<float>(head)));
    if (case_.relative_keys) relative_keys_ = gaussian_values(9 * case_.size, 101);
    if (case_.relative_values) relative_values_ = gaussian_values(9 * case_.size, 102);
    store(true);
    store(false);
    for (std::vector<float>& keys : keys_) round_as_stored(keys);
    for (std::vector<float>& values : values_) round_as_stored(values);
  }

  void check() const {
    const int64_t columns = heads_ * case_.size;
    const StridedRows queries(rows_, columns, 3, queries_);
    const StridedRows bias(bias_.empty() ? 0 : heads_, 2 * case_.reach + 1, 1, bias_);
    const StridedRows output(rows_, columns, 1);
    const StridedRows scores(std::ssize(case_.scored_heads) * rows_, most_keys_, 1);
    const StridedRows slopes(case_.sloped ? 1 : 0, heads_, 0, slopes_);
    const StridedRows relative_keys(case_.relative_keys ? 9 : 0, case_.size, 1, relative_keys_);
    const StridedRows relative_values(case_.relative_values ? 9 : 0, case_.size, 2,
                                      relative_values_);
    const StridedRows log_totals(case_.log_totals ? rows_ : 0, heads_, 1);
    gpu_backend().attention({.queries = queries.input(),
                             .cache = {layout_, 1, spans_},
                             .scale = case_.scale,
                             .causal = case_.causal,
                             .relative_bias = bias.input(),
                             .scored_heads = case_.scored_heads,
                             .scores = scores.output(),
                             .output = output.output(),
                             .window = case_.window,
                             .score_cap = case_.score_cap,
                             .slopes = slopes.input().data,
                             .relative_keys = relative_keys.input(),
                             .relative_values = relative_values.input(),
                             .relative_before = 6,
                             .log_totals = log_totals.output()});
    std::vector<double> expected;
    std::vector<double> expected_totals;
    std::vector<double> expected_scores(case_.scored_heads.size() * rows_ * most_keys_, NAN);
    for (size_t span = 0; span < spans_.size(); ++span) {
      for (int64_t query = 0; query < spans_[span].rows * heads_; ++query) {
        const int64_t head = query % heads_;
        const std::vector<double> found = scores_of(span, query / heads_, head);
        const double log_total = append_mixture(span, query / heads_, head, found, expected);
        if (case_.log_totals) expected_totals.push_back(log_total);
        for (int64_t slot = 0; slot < std::ssize(case_.scored_heads); ++slot) {
          const int64_t row = slot * rows_ + spans_[span].first_row + query / heads_;
          if (case_.scored_heads[slot] == head)
            std::ranges::copy(found, &expected_scores[row * most_keys_]);
        }
      }
    }
    const double usual = case_.dtype == DType::float16 ? 2e-3 : 3e-6;
    EXPECT_TRUE(output.holds(expected, case_.tolerance > 0 ? case_.tolerance : usual));
    EXPECT_TRUE(log_totals.holds(expected_totals, usual));
    EXPECT_TRUE(scores.holds(expected_scores, 3e-6));
  }

 private:
  // The positions before the queries', or the rest.
  void store(bool earlier) const {
    std::vector<KvSpan> spans;
    std::vector<float> keys;
    std::vector<float> values;
    int64_t rows = 0;
    for (size_t index = 0; index < spans_.size(); ++index) {
      const KvSpan& span = spans_[index];
      const int64_t begin = earlier ? 0 : span.first_position;
      const int64_t end = earlier ? span.first_position : span.key_count;
      if (begin == end) continue;
      spans.push_back({rows, end - begin, begin, end, span.pages});
      const auto append = [&](std::vector<float>& to, const std::vector<float>& from) {
        to.insert(to.end(), from.begin() + begin * width_, from.begin() + end * width_);
      };
      append(keys, keys_[index]);
      append(values, values_[index]);
      rows += end - begin;
    }
    gpu_backend().store_keys_values(StridedRows(rows, width_, 1, keys).input(),
                                    StridedRows(rows, width_, 2, values).input(),
                                    {layout_, 1, spans});
  }

  void round_as_stored(std::vector<float>& values) const {
    if (case_.dtype == DType::float32) return;
    for (float& value : values)
      value = float16_to_float(float_to_float16(std::clamp(value, -65504.0F, 65504.0F)));
  }

  // Null if there is no such table.
  const float* relative_row(const std::vector<float>& table, int64_t distance) const {
    return table.empty() ? nullptr : &table[std::clamp<int64_t>(6 + distance, 0, 8) * case_.size];
  }

  // NaN for the keys that the query doesn't see.
  std::vector<double> scores_of(size_t span, int64_t row, int64_t head) const {
    const int64_t position = spans_[span].first_position + row;
    const float* query = &queries_[((spans_[span].first_row + row) * heads_ + head) * case_.size];
    std::vector<double> scores(spans_[span].key_count, NAN);
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      const int64_t distance = key - position;
      if (-distance > case_.window.before || distance > (case_.causal ? 0 : case_.window.after))
        continue;
      const float* elements = &keys_[span][key * width_ + head / case_.group * case_.size];
      const float* added = relative_row(relative_keys_, distance);
      double score = 0;
      for (int64_t i = 0; i < case_.size; ++i)
        score += query[i] * (double{elements[i]} + (added != nullptr ? added[i] : 0));
      score *= case_.scale;
      if (case_.score_cap > 0) score = case_.score_cap * std::tanh(score / case_.score_cap);
      if (case_.sloped) score -= slopes_[head] * std::abs(static_cast<double>(distance));
      if (const int64_t reach = case_.reach; reach >= 0)
        score += bias_[head * (2 * reach + 1) + reach + std::clamp(distance, -reach, reach)];
      scores[key] = score;
    }
    return scores;
  }

  // Returns the logarithm of the softmax's denominator.
  double append_mixture(size_t span, int64_t row, int64_t head, std::vector<double> weights,
                        std::vector<double>& output) const {
    double highest = -INFINITY;
    for (const double weight : weights) highest = std::fmax(highest, weight);
    for (double& weight : weights) weight = std::isnan(weight) ? 0 : std::exp(weight - highest);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const size_t first = output.size();
    output.resize(first + case_.size);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      if (weights[key] == 0) continue;
      const float* elements = &values_[span][key * width_ + head / case_.group * case_.size];
      const float* added = relative_row(relative_values_, key - spans_[span].first_position - row);
      for (int64_t i = 0; i < case_.size; ++i) {
        output[first + i] +=
            weights[key] / total * (double{elements[i]} + (added != nullptr ? added[i] : 0));
      }
    }
    return highest + std::log(total);
  }

  Case case_;
  KvLayout layout_;
  int64_t heads_;
  int64_t width_;
  int64_t rows_ = 0;
  int64_t most_keys_ = 0;
  Tensor memory_;
  std::vector<std::byte*> addresses_;
  std::vector<KvSpan> spans_;
  std::vector<std::vector<float>> keys_;
  std::vector<std::vector<float>> values_;
  std::vector<float> queries_;
  std::vector<float> bias_;
  std::vector<float> slopes_;
  std::vector<float> relative_keys_;
  std::vector<float> relative_values_;
};

void check(const Case& chosen) {
  SCOPED_TRACE(::testing::Message() << name_of(chosen.dtype) << " heads of " << chosen.size);
  Problem(chosen).check();
}

void check_both_dtypes(Case chosen) {
  for (const DType dtype : {DType::float16, DType::float32}) {
    chosen.dtype = dtype;
    check(chosen);
  }
}

TEST(GpuAttention, DecodesWithHeadsOfAnySize) {
  for (const int64_t size : {1, 7, 32, 40, 64, 80, 96, 100, 128, 136, 256}) {
    check_both_dtypes({.key_heads = 2,
                       .group = 3,
                       .size = size,
                       .sequences = {{1, 37}, {2, 17}},
                       .causal = true});
  }
}

TEST(GpuAttention, TakesPromptsWithHeadsOfAnySize) {
  for (const int64_t size : {5, 48, 64, 80, 128, 150, 256})
    check({.group = 2, .size = size, .sequences = {{35, 70}}, .causal = true});
  check({.dtype = DType::float32, .size = 256, .sequences = {{18, 20}}, .causal = true});
}

TEST(GpuAttention, EncodesRaggedBatches) {
  check_both_dtypes({.key_heads = 2, .sequences = {{1, 1}, {140, 140}, {16, 16}, {64, 64}}});
  check({.size = 64, .sequences = {{128, 128}, {65, 65}}});
}

TEST(GpuAttention, MixesPromptsWithDecodingRows) {
  check_both_dtypes({.key_heads = 2,
                     .group = 3,
                     .size = 8,
                     .sequences = {{1, 16}, {50, 50}, {1, 1}, {4, 34}, {23, 100}, {1, 49}},
                     .causal = true});
  check({.sequences = {{270, 275}}, .causal = true});
}

TEST(GpuAttention, SharesKeysAmongMoreHeadsThanFitATile) {
  check_both_dtypes({.group = 71, .size = 4, .sequences = {{1, 20}, {2, 9}}, .causal = true});
}

TEST(GpuAttention, MergesTheBlocksThatShareLongSequences) {
  // The second time, the counters are as the first left them.
  for (const int64_t keys : {1100, 790})
    check_both_dtypes({.group = 4, .sequences = {{1, keys}}, .causal = true});
  check_both_dtypes({.size = 72, .sequences = {{5, 401}}});
  check_both_dtypes({.size = 4, .sequences = {{3, 770}}, .causal = true});
}

TEST(GpuAttention, SplitsOneLongSequenceAmongManyShortOnes) {
  std::vector<Sequence> sequences(24, {1, 19});
  sequences[5] = {2, 5000};
  check_both_dtypes({.size = 4, .sequences = sequences, .causal = true});
}

TEST(GpuAttention, LetsBeamsOutnumberTheirSourcesKeys) {
  check_both_dtypes({.key_heads = 3, .sequences = {{5, 3}, {20, 1}, {70, 33}}});
}

TEST(GpuAttention, AddsARelativeBias) {
  for (const bool causal : {false, true}) {
    check_both_dtypes({.key_heads = 2,
                       .group = 2,
                       .sequences = {{1, 40}, {40, 75}, {9, 9}},
                       .causal = causal,
                       .reach = 11});
  }
  check({.sequences = {{3, 5}}, .reach = 0});
}

TEST(GpuAttention, KeepsToAWindow) {
  for (const int64_t before : {0, 15, 70}) {
    check_both_dtypes({.group = 2,
                       .sequences = {{1, 5}, {1, 96}, {3, 130}, {80, 190}},
                       .causal = true,
                       .window = {.before = before}});
  }
  check_both_dtypes({.sequences = {{200, 200}, {9, 9}}, .window = {.before = 20, .after = 7}});
  check({.size = 256, .sequences = {{1, 50}, {66, 90}}, .causal = true, .window = {.before = 18}});
  // Several blocks share this one.
  check_both_dtypes({.sequences = {{2, 1500}}, .causal = true, .window = {.before = 1000}});
}

TEST(GpuAttention, CapsScoresAndSubtractsSlopes) {
  Case chosen{.key_heads = 2, .group = 2, .sequences = {{1, 70}, {36, 75}}, .causal = true};
  for (const float cap : {1.5F, 50.0F}) {
    chosen.score_cap = cap;
    check_both_dtypes(chosen);
  }
  chosen.score_cap = 0;
  chosen.sloped = true;
  check_both_dtypes(chosen);
  chosen.causal = false;
  check_both_dtypes(chosen);
}

TEST(GpuAttention, AddsRelativeKeysAndValues) {
  check_both_dtypes(
      {.key_heads = 2, .size = 20, .sequences = {{19, 19}, {1, 1}}, .relative_keys = true});
  check_both_dtypes(
      {.group = 2, .sequences = {{1, 150}, {3, 18}}, .causal = true, .relative_values = true});
}

TEST(GpuAttention, TakesEveryOptionAtOnceAndReportsTotals) {
  for (const bool relative : {false, true}) {
    check_both_dtypes({.group = 2,
                       .size = 6,
                       .sequences = {{1, 600}, {relative ? 5 : 35, 60}},
                       .causal = true,
                       .reach = 5,
                       .window = {.before = relative ? 170 : 21},
                       .score_cap = 2,
                       .sloped = true,
                       .relative_keys = relative,
                       .relative_values = relative,
                       .log_totals = true,
                       .scored_heads = {1}});
  }
  check_both_dtypes({.sequences = {{2, 1100}}, .log_totals = true});
}

TEST(GpuAttention, TakesHeadsOfUpTo512) {
  for (const int64_t size : {257, 512})
    check_both_dtypes({.group = 2, .size = size, .sequences = {{1, 37}, {2, 3}}, .causal = true});
  EXPECT_ERROR(check({.size = 513, .sequences = {{1, 1}}}), UnsupportedError,
               "up to 512 elements, not 513");
}

TEST(GpuAttention, ReportsTheScoresOfChosenHeads) {
  check_both_dtypes({.key_heads = 2,
                     .group = 2,
                     .size = 20,
                     .sequences = {{2, 150}, {18, 21}},
                     .scored_heads = {3, 0, 3}});
  check_both_dtypes(
      {.key_heads = 2, .sequences = {{5, 19}}, .causal = true, .reach = 4, .scored_heads = {1}});
}

TEST(GpuAttention, KeepsThePrecisionOfQueriesBeyondTheRangeOfFloat16) {
  const std::vector<Sequence> sequences{{2, 30}, {66, 30}};
  check({.sequences = sequences, .query_deviation = 1e6F, .key_deviation = 1e-6F});
  check({.sequences = sequences, .scale = -250, .query_deviation = 1e-7F, .key_deviation = 1e4F});
  check({.sequences = sequences, .query_deviation = 0});
}

// Scores reach the hundreds, as T5's may, and are wrong by a few parts in ten thousand.
TEST(GpuAttention, SurvivesLargeScores) {
  Case large{.size = 64, .sequences = {{3, 90}, {66, 70}}, .scale = 1, .query_deviation = 8};
  large.tolerance = 5e-2;
  check(large);
  large.dtype = DType::float32;
  large.tolerance = 1e-4;
  check(large);
}

TEST(GpuAttention, SaturatesFloat16Pages) {
  check({.sequences = {{1, 1}}, .key_deviation = 1e5F, .value_deviation = 1e5F});
}

TEST(GpuAttention, SendsOneTableForAStepAndReplaysAsKeysGrow) {
  const KvLayout layout{3, 1, 8, DType::float16};
  const std::vector<float> zeros(5 * layout.page_bytes() / 4);
  const Tensor memory = on_gpu(from_values(zeros, {std::ssize(zeros)}));
  std::vector<std::byte*> pages;
  for (int page = 0; page < 5; ++page)
    pages.push_back(memory.data<std::byte>() + page * layout.page_bytes());
  const StridedRows row(1, 8, 0, gaussian_values(8, 1));
  const StridedRows output(1, 8, 0);
  const auto step = [&](int64_t keys) {
    const KvSpan span{0, 1, keys - 1, keys, pages.data()};
    gpu::as_graph(gpu_device(), [&] {
      for (int64_t layer = 0; layer < layout.layers; ++layer) {
        const KvView cache{layout, layer, {&span, 1}};
        gpu_backend().store_keys_values(row.input(), row.input(), cache);
        gpu_backend().attention(
            {.queries = row.input(), .cache = cache, .causal = true, .output = output.output()});
      }
    });
  };
  for (int64_t keys = 1; keys < 6; ++keys) step(keys);
  const gpu::Counts before = gpu::counts_of(gpu_device());
  step(70);
  const gpu::Counts after = gpu::counts_of(gpu_device());
  EXPECT_LE(after.uploaded_bytes - before.uploaded_bytes, 64);
  // With exact memory, each table has an address of its own.
  if (memory_is_exact()) return;
  EXPECT_EQ(after.replayed - before.replayed, 2 * layout.layers);
  EXPECT_EQ(after.graph_updates, before.graph_updates);
}

TEST(GpuAttention, TakesTheShapesOfRealModels) {
  if (!on_hardware()) GTEST_SKIP() << "too slow on the emulator";
  check_both_dtypes({.key_heads = 2, .size = 64, .sequences = {{1500, 1500}}});
  check_both_dtypes({.key_heads = 20, .size = 64, .sequences = {{5, 1500}}, .scored_heads = {7}});
  check_both_dtypes(
      {.key_heads = 8, .group = 4, .size = 64, .sequences = {{1, 9000}}, .causal = true});
  check_both_dtypes(
      {.key_heads = 2, .group = 4, .size = 128, .sequences = {{300, 700}}, .causal = true});
  check_both_dtypes({.key_heads = 12,
                     .size = 64,
                     .sequences = std::vector<Sequence>(256, {1, 25}),
                     .causal = true,
                     .reach = 128});
}

}  // namespace
}  // namespace treadle::testing
