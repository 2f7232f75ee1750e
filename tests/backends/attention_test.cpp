#include "ops/attention.h"

#include <numeric>

#include "backends/support.h"
#include "core/thread_pool.h"
#include "nn/kv_cache.h"
#include "support/errors.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/views.h"

namespace treadle {
namespace {

using testing::at;
using testing::copy_of;
using testing::gaussian;
using testing::relative_error;

TREADLE_ON_EACH_ISA(Attention);

// One sequence, with three query heads for each of two key heads.
struct Problem {
  Problem(int64_t length, int64_t size, float deviation = 1)
      : head_size(size),
        queries(gaussian({length, 6 * size}, 1, deviation)),
        keys(gaussian({length, 2 * size}, 2)),
        values(gaussian({length, 2 * size}, 3)),
        zeros(size) {}

  // Of every key: minus infinity for one that the query doesn't see.
  std::vector<double> scores(int64_t row, int64_t head, const AttentionOptions& options) const {
    std::vector<double> result(keys.size(0));
    for (int64_t key = 0; key < std::ssize(result); ++key) {
      const int64_t distance = key - row;
      double& score = result[key];
      if (-distance > options.window.before || distance > options.window.after ||
          (options.causal && distance > 0)) {
        score = -std::numeric_limits<double>::infinity();
        continue;
      }
      const float* query = &at(queries, row, head * head_size);
      const float* own = &at(keys, key, head / 3 * head_size);
      const float* relative = relative_row(options.relative_keys, distance, options);
      for (int64_t i = 0; i < head_size; ++i) {
        score += double{options.scale} * query[i] * (double{own[i]} + relative[i]);
      }
      if (options.score_cap > 0) score = options.score_cap * std::tanh(score / options.score_cap);
      if (options.slopes.defined()) {
        score -= options.slopes.data<float>()[head] * std::abs(static_cast<double>(distance));
      }
      if (!options.relative_bias.defined()) continue;
      const int64_t reach = options.relative_bias.size(1) / 2;
      score += at(options.relative_bias, head, reach + std::clamp(distance, -reach, reach));
    }
    return result;
  }

  const float* relative_row(const Tensor& table, int64_t distance,
                            const AttentionOptions& options) const {
    if (!table.defined()) return zeros.data();
    const int64_t row = options.relative_before + distance;
    return &at(table, std::clamp<int64_t>(row, 0, table.size(0) - 1), 0);
  }

  // With the keys and values of `memory` after its own, if there is one.
  std::vector<double> expected(const AttentionOptions& options,
                               const Problem* memory = nullptr) const {
    std::vector<double> output(queries.element_count());
    const int64_t length = keys.size(0);
    for (int64_t query = 0; query < queries.size(0) * 6; ++query) {
      std::vector<double> weights = scores(query / 6, query % 6, options);
      if (memory != nullptr) {
        const std::vector<double> more = memory->scores(
            query / 6, query % 6, {.scale = options.scale, .score_cap = options.score_cap});
        weights.insert(weights.end(), more.begin(), more.end());
      }
      const double top = std::ranges::max(weights);
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - top);
      double* sums = &output[query * head_size];
      const int64_t column = query % 6 / 3 * head_size;
      for (int64_t key = 0; key < std::ssize(weights); ++key) {
        const double weight = weights[key] / total;
        if (weight == 0) continue;
        const float* own =
            key < length ? &at(values, key, column) : &at(memory->values, key - length, column);
        const float* relative = relative_row(options.relative_values, key - query / 6, options);
        for (int64_t i = 0; i < head_size; ++i) sums[i] += weight * (double{own[i]} + relative[i]);
      }
    }
    return output;
  }

  Tensor whole(const AttentionOptions& options) const {
    return attention(queries, keys, values, std::vector{queries.size(0)}, head_size, options);
  }

  // Adds rows to the second layer of a cache, and attends from them.
  Tensor extend(KvCache& cache, int64_t count, DType dtype, const AttentionOptions& options) const {
    const KvLayout layout{2, 2, head_size, dtype};
    const int64_t first = cache.length();
    cache.grow(count, layout);
    const KvSpan span = cache.span(0, count, first);
    const KvView view{layout, 1, {&span, 1}};
    store_keys_values(slice(keys, 0, first, first + count), slice(values, 0, first, first + count),
                      view);
    return attention(slice(queries, 0, first, first + count), view, options);
  }

  int64_t head_size;
  Tensor queries;
  Tensor keys;
  Tensor values;
  std::vector<float> zeros;
};

// Options refer to their tensors, so these hold them.
struct Features {
  explicit Features(int64_t head_size)
      : keys(gaussian({12, head_size}, 6)), values(gaussian({12, head_size}, 7)) {}

  AttentionOptions all(bool causal, AttentionWindow window) const {
    return {.scale = 0.3F,
            .causal = causal,
            .relative_bias = bias,
            .window = window,
            .score_cap = 2,
            .slopes = slopes,
            .relative_keys = keys,
            .relative_values = values,
            .relative_before = 8};
  }

  // Each alone, and then all together.
  std::vector<AttentionOptions> each() const {
    return {{.causal = true, .window = {.before = 0}},
            {.causal = true, .window = {.before = 4}},
            {.window = {.before = 17, .after = 2}},
            {.window = {.after = 3}},
            {.causal = true, .score_cap = 1.5F},
            {.score_cap = 50},
            {.causal = true, .slopes = slopes},
            {.slopes = slopes},
            {.relative_keys = keys, .relative_before = 11},
            {.causal = true, .relative_values = values},
            all(false, {}),
            all(true, {.before = 9})};
  }

  Tensor bias = gaussian({6, 33}, 4);
  Tensor slopes = Tensor::of(std::vector{0.5F, 0.25F, 0.1F, 0.01F, 0.001F, 1.0F}, {6});
  Tensor keys;
  Tensor values;
};

TEST_P(Attention, MatchesFloat64AtOddSizes) {
  for (const auto& [length, size] : {std::pair{1, 1}, {17, 72}, {131, 5}}) {
    const Problem problem(length, size);
    for (const AttentionOptions& options :
         {AttentionOptions{.scale = 0.3F},
          {.scale = 0.3F, .causal = true, .relative_bias = gaussian({6, 41}, 4)},
          {.scale = 0.3F, .relative_bias = gaussian({6, 41}, 4)}}) {
      EXPECT_LT(relative_error(problem.whole(options), problem.expected(options)), 2e-6);
    }
  }
}

TEST_P(Attention, EachFeatureMatchesFloat64) {
  const Problem problem(37, 5);
  const Features features(5);
  int index = 0;
  for (const AttentionOptions& options : features.each()) {
    EXPECT_LT(relative_error(problem.whole(options), problem.expected(options)), 2e-6) << index++;
  }
}

TEST_P(Attention, FeaturesMatchFloat64AcrossBlocksOfKeys) {
  const Problem problem(300, 3);
  const Features features(3);
  for (const AttentionOptions& options :
       {features.all(true, {.before = 20}), features.all(false, {.before = 130, .after = 7})}) {
    EXPECT_LT(relative_error(problem.whole(options), problem.expected(options)), 2e-6);
  }
}

TEST_P(Attention, TakesTheHeadSizesOfLargeModels) {
  for (const int64_t size : {80, 96, 256, 512}) {
    const Problem problem(19, size);
    const Features features(size);
    const AttentionOptions options = features.all(true, {});
    EXPECT_LT(relative_error(problem.whole(options), problem.expected(options)), 4e-6) << size;
  }
}

TEST_P(Attention, DoesntReadThePagesBeforeAWindow) {
  const Problem problem(200, 4);
  const AttentionOptions options{.causal = true, .window = {.before = 39}};
  const Tensor whole = problem.whole(options);
  for (const Tensor& part : {problem.keys, problem.values}) {
    std::ranges::fill(testing::values_of(slice(part, 0, 0, 160)), NAN);
  }
  KvCache cache;
  problem.extend(cache, 199, DType::float32, options);
  EXPECT_EQ(copy_of(problem.extend(cache, 1, DType::float32, options)),
            copy_of(slice(whole, 0, 199, 200)));
}

TEST_P(Attention, MergesAMemoryIntoTheSameSoftmax) {
  const Problem problem(21, 6);
  Problem source(21, 6);
  source.keys = gaussian({140, 12}, 8);
  source.values = gaussian({140, 12}, 9);
  const KvLayout layout{1, 2, 6, DType::float32};
  KvCache history;
  KvCache memory;
  history.grow(21, layout);
  memory.grow(140, layout);
  const KvSpan own = history.span(0, 21, 0);
  KvSpan other = memory.span(0, 140, 0);
  store_keys_values(problem.keys, problem.values, {layout, 0, {&own, 1}});
  store_keys_values(source.keys, source.values, {layout, 0, {&other, 1}});
  other.rows = 21;
  const std::vector heads{5};
  const AttentionOptions options{.scale = 0.7F,
                                 .causal = true,
                                 .window = {.before = 5},
                                 .score_cap = 4,
                                 .scored_heads = heads,
                                 .scores = Tensor::empty({21, 140})};
  const Tensor merged =
      merged_attention(problem.queries, {layout, 0, {&own, 1}}, {layout, 0, {&other, 1}}, options);
  EXPECT_LT(relative_error(merged, problem.expected(options, &source)), 2e-6);
  EXPECT_LT(relative_error(slice(options.scores, 0, 3, 4),
                           source.scores(3, 5, {.scale = 0.7F, .score_cap = 4})),
            1e-6);
}

TEST_P(Attention, HugeScoresDontOverflow) {
  const Problem problem(140, 3, 1000);
  EXPECT_LT(relative_error(problem.whole({}), problem.expected({})), 1e-4);
}

TEST_P(Attention, SequencesInABatchDontSeeEachOther) {
  const Problem problem(40, 8);
  const Tensor batch =
      attention(problem.queries, problem.keys, problem.values, std::vector<int64_t>{23, 17}, 8, {});
  EXPECT_EQ(copy_of(slice(batch, 0, 0, 23)), copy_of(Problem(23, 8).whole({})));
  EXPECT_EQ(copy_of(slice(batch, 0, 23, 40)),
            copy_of(attention(slice(problem.queries, 0, 23, 40), slice(problem.keys, 0, 23, 40),
                              slice(problem.values, 0, 23, 40), std::vector<int64_t>{17}, 8, {})));
}

TEST_P(Attention, ChunkingAndThreadsChangeNoBit) {
  const Problem problem(270, 70);
  const Features features(70);
  const AttentionOptions biased{0.2F, true, features.bias};
  for (const auto& [dtype, options] : {std::pair{DType::float32, biased},
                                       {DType::float16, biased},
                                       {DType::float32, features.all(true, {.before = 21})},
                                       {DType::float16, features.all(true, {.before = 135})}}) {
    KvCache at_once;
    const Tensor whole = problem.extend(at_once, 270, dtype, options);
    KvCache cache;
    for (const int count : {1, 1, 2, 13, 110, 1, 1, 3, 123, 15}) {
      const ThreadLimit limit(1 + count % 3);
      const int64_t first = cache.length();
      EXPECT_EQ(copy_of(problem.extend(cache, count, dtype, options)),
                copy_of(slice(whole, 0, first, first + count)));
    }
  }
}

TEST_P(Attention, AHalfPrecisionCacheRoundsAndSaturates) {
  const Problem problem(40, 20);
  const AttentionOptions options{.scale = 0.2F, .causal = true};
  KvCache cache;
  EXPECT_LT(
      relative_error(problem.extend(cache, 40, DType::float16, options), problem.expected(options)),
      2e-3);
  at(problem.values, 0, 0) = -1e9F;
  KvCache other;
  EXPECT_EQ(at(problem.extend(other, 1, DType::float16, options), 0, 0), -65504);
}

TEST_P(Attention, ForksShareFullPagesAndKeepTheirOwnTokens) {
  const Problem problem(22, 8);
  const AttentionOptions options{.causal = true};
  KvCache parent;
  problem.extend(parent, 20, DType::float32, options);
  KvCache child = parent;
  problem.extend(parent, 1, DType::float32, options);
  Problem other(22, 8);
  other.values = gaussian({22, 16}, 9);
  other.extend(child, 1, DType::float32, options);
  EXPECT_EQ(parent.span(0, 1, 0).pages[0], child.span(0, 1, 0).pages[0]);
  EXPECT_EQ(copy_of(problem.extend(parent, 1, DType::float32, options)),
            copy_of(slice(problem.whole(options), 0, 21, 22)));
}

TEST_P(Attention, ReportsTheScoresOfChosenHeads) {
  const Problem problem(133, 4);
  const std::vector heads{4, 1};
  const AttentionOptions options{
      .scale = 0.5F, .scored_heads = heads, .scores = Tensor::empty({266, 133})};
  problem.whole(options);
  EXPECT_LT(relative_error(slice(options.scores, 0, 7, 8), problem.scores(7, 4, options)), 1e-6);
  EXPECT_LT(relative_error(slice(options.scores, 0, 265, 266), problem.scores(132, 1, options)),
            1e-6);
}

TEST_P(Attention, ReportsOnlyTheScoresInAWindow) {
  const Problem problem(150, 4);
  const Features features(4);
  const std::vector heads{2};
  const AttentionOptions options{.window = {.before = 20, .after = 3},
                                 .slopes = features.slopes,
                                 .scored_heads = heads,
                                 .scores = Tensor::empty({150, 150})};
  std::ranges::fill(testing::values_of(options.scores), -INFINITY);
  problem.whole(options);
  const std::vector<double> expected = problem.scores(140, 2, options);
  for (int64_t key = 0; key < 150; ++key) {
    EXPECT_NEAR(std::max(at(options.scores, 140, key), -1e3F), std::max(expected[key], -1e3), 1e-5);
  }
}

TEST(AttentionOptions, BadOnesAreRefusedWithAndWithoutGradients) {
  Problem problem(3, 4);
  const Features features(4);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_ERROR(problem.whole({.window = {.before = -1}}), ArgumentError, "-1 keys before");
    EXPECT_ERROR(problem.whole({.score_cap = -2}), ArgumentError, "above 0, not -2");
    EXPECT_ERROR(problem.whole({.score_cap = INFINITY}), ArgumentError, "not inf");
    EXPECT_ERROR(problem.whole({.slopes = gaussian({5}, 1)}), ArgumentError, "the slopes");
    EXPECT_ERROR(problem.whole({.relative_keys = gaussian({3, 5}, 1)}), ArgumentError, "4]");
    EXPECT_ERROR(
        problem.whole({.relative_keys = features.keys, .relative_values = gaussian({3, 4}, 1)}),
        ArgumentError, "[12, 4]");
    EXPECT_ERROR(problem.whole({.relative_keys = features.keys, .relative_before = 12}),
                 ArgumentError, "no row 12");
    EXPECT_ERROR(rotate(problem.queries, 24, gaussian({3, 6}, 1), 4), ArgumentError,
                 "6 elements of heads of size 4");
    problem.queries = parameter(problem.queries);
  }
}

// The derivative along a random direction, against a difference of the float64 reference.
TEST(AttentionGradients, MatchFloat64ForEachFeature) {
  Problem problem(21, 3);
  Features features(3);
  const std::vector<Tensor*> leaves{&problem.queries, &problem.keys,    &problem.values,
                                    &features.bias,   &features.slopes, &features.keys,
                                    &features.values};
  for (Tensor* leaf : leaves) *leaf = parameter(*leaf);
  const Tensor weights = gaussian({21, 18}, 10);
  for (const AttentionOptions& options : features.each()) {
    const Tensor output = problem.whole(options);
    EXPECT_LT(relative_error(output, problem.expected(options)), 2e-6);
    for (const Tensor* leaf : leaves) {
      const std::vector<float> gradient = copy_of(contiguous(
          gradients({output}, {*leaf}, {.output_gradients = {weights}, .retain_graph = true})[0]));
      const std::vector<float> start = copy_of(*leaf);
      const std::vector<float> direction = copy_of(gaussian(leaf->shape(), 11));
      double difference = 0;
      double predicted = 0;
      for (const float sign : {1.0F, -1.0F}) {
        for (size_t i = 0; i < start.size(); ++i) {
          const float moved = leaf->data<float>()[i] = start[i] + sign * 1e-4F * direction[i];
          predicted += double{sign} * moved * gradient[i];
        }
        const std::vector<double> values = problem.expected(options);
        difference +=
            sign * std::inner_product(values.begin(), values.end(), weights.data<float>(), 0.0);
      }
      std::ranges::copy(start, leaf->data<float>());
      EXPECT_NEAR(predicted / 2e-4, difference / 2e-4, 1e-3 * (1 + std::abs(difference / 2e-4)));
    }
  }
}

TEST(AttentionGradients, KeepRaggedSequencesApart) {
  const Problem problem(23, 4);
  const Features features(4);
  const AttentionOptions options = features.all(false, {.before = 3, .after = 2});
  const std::vector<int64_t> lengths{7, 7, 1, 8};
  const std::vector<float> plain =
      copy_of(attention(problem.queries, problem.keys, problem.values, lengths, 4, options));
  const Tensor tracked =
      attention(parameter(problem.queries), problem.keys, problem.values, lengths, 4, options);
  EXPECT_LT(relative_error(tracked, {plain.begin(), plain.end()}), 2e-6);
}

// Turning is linear, so its gradient is its transpose: the turn by the opposite angles.
TEST_P(Attention, RotaryCanTurnAndScaleTheFirstPartOfEachHead) {
  const Tensor frequencies = gaussian({3}, 1, 0.1F);
  const std::vector positions{0, 3, 100};
  const auto turned = [&](const Tensor& rows, double sign) {
    std::vector<double> result;
    for (int64_t index = 0; index < rows.element_count(); ++index) {
      const float* own = rows.data<float>() + index;
      const int64_t i = index % 11;
      const double angle = sign * positions[index / 33] * frequencies.data<float>()[i % 3];
      const double partner = i < 3 ? -own[3] : own[-3];
      const bool turns = index % 33 < 22 && i < 6;
      result.push_back(turns ? 1.25 * (*own * std::cos(angle) + partner * std::sin(angle)) : *own);
    }
    return result;
  };
  const Tensor angles = rotary_angles(Tensor::of(positions, {3}), frequencies, 1.25F);
  const Tensor rows = parameter(gaussian({3, 33}, 2));
  const Tensor output = rotate(rows, 22, angles, 11);
  EXPECT_LT(relative_error(output, turned(rows, 1)), 1e-6);
  EXPECT_EQ(copy_of(rotate(gaussian({3, 33}, 2), 22, angles, 11)), copy_of(output));
  const Tensor weights = gaussian({3, 33}, 3);
  const Tensor gradient = gradients({output}, {rows}, {.output_gradients = {weights}})[0];
  EXPECT_LT(relative_error(contiguous(gradient), turned(weights, -1)), 1e-6);
}

TEST_P(Attention, RotaryTurnsPairsHalfAHeadApart) {
  const Tensor frequencies = gaussian({11}, 1, 0.1F);
  const std::vector positions{0, 3, 100};
  const Tensor heads = gaussian({3, 44}, 2);
  std::vector<double> expected;
  for (int64_t index = 0; index < heads.element_count(); ++index) {
    const int64_t row = index / 44;
    const int64_t column = index % 44;
    const double angle = positions[row] * double{frequencies.data<float>()[column % 11]};
    const double partner =
        column % 22 < 11 ? -at(heads, row, column + 11) : at(heads, row, column - 11);
    expected.push_back(at(heads, row, column) * std::cos(angle) + partner * std::sin(angle));
  }
  rotate(heads, heads.size(1), rotary_angles(Tensor::of(positions, {3}), frequencies));
  EXPECT_LT(relative_error(heads, expected), 1e-6);
}

}  // namespace
}  // namespace treadle
