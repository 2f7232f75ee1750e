#include "ops/attention.h"

#include "backends/support.h"
#include "core/thread_pool.h"
#include "nn/kv_cache.h"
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
        values(gaussian({length, 2 * size}, 3)) {}

  std::vector<double> scores(int64_t row, int64_t head, const AttentionOptions& options) const {
    std::vector<double> result(options.causal ? row + 1 : keys.size(0));
    for (int64_t key = 0; key < std::ssize(result); ++key) {
      for (int64_t i = 0; i < head_size; ++i) {
        result[key] += double{options.scale} * at(queries, row, head * head_size + i) *
                       at(keys, key, head / 3 * head_size + i);
      }
      if (!options.relative_bias.defined()) continue;
      const int64_t reach = options.relative_bias.size(1) / 2;
      result[key] += at(options.relative_bias, head, reach + std::clamp(key - row, -reach, reach));
    }
    return result;
  }

  std::vector<double> expected(const AttentionOptions& options) const {
    std::vector<double> output;
    for (int64_t query = 0; query < queries.size(0) * 6; ++query) {
      std::vector<double> weights = scores(query / 6, query % 6, options);
      const double top = std::ranges::max(weights);
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - top);
      for (int64_t i = 0; i < head_size; ++i) {
        double& sum = output.emplace_back();
        for (int64_t key = 0; key < std::ssize(weights); ++key) {
          sum += weights[key] / total * at(values, key, query % 6 / 3 * head_size + i);
        }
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
  const AttentionOptions options{0.2F, true, gaussian({6, 33}, 4)};
  for (const DType dtype : {DType::float32, DType::float16}) {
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
