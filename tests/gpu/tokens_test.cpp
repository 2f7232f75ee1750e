// choose_tokens against the CPU's.

#include <algorithm>
#include <limits>

#include "backends/backends.h"
#include "core/gpu/queue.h"
#include "gpu/support.h"

namespace treadle::testing {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// The rows lie further apart than they are long, and at odd addresses.
struct Batch {
  int64_t columns;
  std::vector<float> logits;
  std::vector<TokenRules> rules;

  // The row lasts until the next is added.
  std::span<float> add(const TokenRules& row_rules, float deviation = 3) {
    const Tensor row = gaussian({columns + 3}, rules.size(), deviation);
    logits.insert(logits.end(), row.data<float>(), row.data<float>() + columns + 3);
    rules.push_back(row_rules);
    return std::span(logits).last(columns + 3).first(columns);
  }

  std::vector<TokenChoice> choose(Device device) const {
    const Tensor copy = to_device(Tensor::of(logits, {std::ssize(logits)}), device);
    std::vector<TokenChoice> choices(rules.size());
    backend_for(device).choose_tokens({copy.data<float>(), std::ssize(rules), columns, columns + 3},
                                      rules, choices);
    return choices;
  }

  void expect_as_on_cpu() const {
    const std::vector<TokenChoice> expected = choose({});
    const std::vector<TokenChoice> actual = choose(gpu_device());
    for (size_t row = 0; row < rules.size(); ++row) {
      SCOPED_TRACE("row " + std::to_string(row) + " of " + std::to_string(columns) + " tokens");
      EXPECT_EQ(actual[row].finite, expected[row].finite);
      ASSERT_EQ(actual[row].candidates.size(), expected[row].candidates.size());
      for (size_t rank = 0; rank < expected[row].candidates.size(); ++rank) {
        const Candidate& got = actual[row].candidates[rank];
        const Candidate& wanted = expected[row].candidates[rank];
        ASSERT_EQ(got.token, wanted.token) << "at rank " << rank;
        ASSERT_NEAR(got.log_prob, wanted.log_prob, 1e-4);
        ASSERT_NEAR(got.score, wanted.score, 1e-4);
      }
    }
  }
};

void round_off(std::span<float> logits) {
  for (float& logit : logits) logit = std::round(logit);
}

TEST(GpuTokens, TheBestComeInOrderWithTheLowerOfEqualsFirst) {
  for (const int64_t columns : {1, 37, 4096, 9001}) {
    Batch batch{columns};
    for (const int candidates : {1, 8, 50, 128, 129, 20000}) {
      batch.add({.candidates = candidates});
      round_off(batch.add({.normalize_first = true, .candidates = candidates}, 0.4F));
    }
    batch.expect_as_on_cpu();
  }
}

TEST(GpuTokens, TheBestAreFoundWhenFewThreadsHoldThemAll) {
  Batch batch{4096};
  for (const int candidates : {4, 128}) {
    const std::span logits = batch.add({.candidates = candidates}, 0.01F);
    for (int token = 0; token < 4096; ++token) logits[token] -= static_cast<float>(token % 256);
  }
  batch.expect_as_on_cpu();
}

TEST(GpuTokens, ALongRowIsMergedInSeveralRounds) {
  Batch batch{128256};
  batch.add({.candidates = 128});
  batch.add({.sampling = {.temperature = 0.8F}, .uniform = 0.77});
  for (int row = 0; on_hardware() && row < 100; ++row) {
    batch.add({.candidates = 1 + row % 9,
               .sampling = {row % 2 * 0.6F, row % 3 * 100, row % 5 == 0 ? 1 : 0.9F},
               .uniform = row / 100.0});
  }
  batch.expect_as_on_cpu();
}

TEST(GpuTokens, EditsAreMadeInOrder) {
  Batch batch{9001};
  std::vector<int32_t> many;
  for (int32_t token = 0; token < 9001; token += 3) many.push_back(token);
  for (const bool normalize_first : {false, true}) {
    TokenRules rules{.normalize_first = normalize_first, .candidates = 12};
    const auto add = [&] {
      const std::span logits = batch.add(rules);
      for (const int token : {0, 3, 4095, 4096, 8191, 8999, 9000}) logits[token] += 12;
    };
    rules.banned = {{0, 1}, {7, 7}, {4000, 4096}, {8000, 8200}, {9000, 9001}};
    add();
    rules.shifts = {{3, -2.1F}, {4096, -0.7F}, {8999, 0.7F}, {0, -0.7F}};
    add();
    rules.penalized = many;
    rules.penalty = 1.4F;
    add();
    rules.banned.clear();
    add();
    rules.forced = 5;
    add();
  }
  batch.expect_as_on_cpu();
}

TEST(GpuTokens, LowTokensAreBannedWhenTheRestTogetherAreLikelier) {
  Batch batch{9001};
  const Sampling ways[] = {{}, {.temperature = 1}, {1, 20}, {1, 300}, {1, 0, 0.99F}};
  for (const Sampling& sampling : ways) {
    for (const int32_t from : {0, 4096, 7500}) {
      const TokenRules rules{.normalize_first = from == 7500,
                             .banned = {{7600, 7700}},
                             .prefer_from = from,
                             .candidates = 6,
                             .sampling = sampling,
                             .uniform = 0.3};
      batch.add(rules, 1)[100] = 6.5;
      batch.add(rules, 1)[100] = 10;
    }
  }
  batch.expect_as_on_cpu();
}

TEST(GpuTokens, SamplingPicksTheTokenThatTheCpuDoes) {
  const Sampling ways[] = {{0.7F},          {1e-30F},       {1.3F, 1},       {1.3F, 50},
                           {1, 128, 0.8F},  {2, 3000},      {2, 9000, 0.7F}, {0.5F, 0, 0.9F},
                           {2.5F, 0, 0.9F}, {1, 0, 1e-20F}, {1, 0, 0}};
  for (const int64_t columns : {90, 5003}) {
    Batch batch{columns};
    for (const Sampling& sampling : ways) {
      for (const double uniform : {0.0, 0.41, 0.97})
        batch.add({.banned = {{0, 20}}, .sampling = sampling, .uniform = uniform});
    }
    batch.expect_as_on_cpu();
  }
}

TEST(GpuTokens, ANucleusEndsWhereItsMassIsReached) {
  for (const int64_t columns : {64, 256, 6000}) {
    Batch batch{columns};
    std::ranges::fill(batch.add({.sampling = {1, 0, 0.5F}, .uniform = 0.99999}), 2);
    std::ranges::fill(batch.add({.sampling = {1, 32, 0.25F}, .uniform = 0.5}), 2);
    batch.expect_as_on_cpu();
    EXPECT_EQ(batch.choose(gpu_device())[0].candidates.at(0).token, columns / 2 - 1);
  }
}

TEST(GpuTokens, RowsWithFewTokensOrBadLogitsSaySo) {
  Batch batch{5000};
  for (TokenRules rules : {TokenRules{.candidates = 5}, TokenRules{.candidates = 200},
                           TokenRules{.normalize_first = true, .sampling = {1, 0, 0.9F}},
                           TokenRules{.sampling = {1}, .uniform = 0.999}}) {
    batch.add(rules)[4500] = NAN;
    batch.add(rules)[17] = infinity;
    rules.banned = {{1, 4998}};
    batch.add(rules)[300] = NAN;
    rules.banned = {{0, 5000}};
    batch.add(rules);
  }
  batch.expect_as_on_cpu();
}

TEST(GpuTokens, OnlyTheCandidatesComeBack) {
  Batch batch{5000};
  batch.add({.candidates = 8});
  batch.add({.sampling = {0.6F, 50, 0.9F}, .uniform = 0.5});
  const gpu::Counts before = gpu::counts_of(gpu_device());
  batch.choose(gpu_device());
  const gpu::Counts after = gpu::counts_of(gpu_device());
  EXPECT_EQ(after.submitted - before.submitted, 2);
  EXPECT_EQ(after.downloaded_bytes - before.downloaded_bytes, 9 * int64_t{sizeof(Candidate)});
}

}  // namespace
}  // namespace treadle::testing
