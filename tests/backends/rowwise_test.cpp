#include <numeric>

#include "backends/support.h"
#include "ops/choose_tokens.h"
#include "ops/normalization.h"
#include "ops/rows.h"

namespace treadle {
namespace {

using testing::copy_of;
using testing::gaussian;
using testing::relative_error;
using testing::values_of;

TREADLE_ON_EACH_ISA(Rowwise);

std::vector<double> log_softmax_of(const Tensor& row) {
  const double top = std::ranges::max(values_of(row));
  double total = 0;
  for (const float value : values_of(row)) total += std::exp(value - top);
  std::vector<double> result;
  for (const float value : values_of(row)) result.push_back(value - top - std::log(total));
  return result;
}

TokenChoice choose(const std::vector<float>& logits, const TokenRules& rules) {
  return choose_tokens(Tensor::of(logits, {1, std::ssize(logits)}), {&rules, 1}).front();
}

// The share of evenly spread random numbers that picks each token.
std::vector<double> shares(const std::vector<float>& logits, Sampling sampling) {
  std::vector<double> counts(logits.size());
  for (int index = 0; index < 1000; ++index) {
    const TokenRules rules{.sampling = sampling, .uniform = (index + 0.5) / 1000};
    counts[choose(logits, rules).candidates.at(0).token] += 0.001;
  }
  return counts;
}

TEST_P(Rowwise, NormsMatchFloat64FarFromZero) {
  for (const int64_t width : {2, 15, 33, 1001}) {
    const Tensor input = gaussian({1, width}, 1, 1e6F);
    for (float& value : values_of(input)) value += 3e7F;
    const Tensor gain = gaussian({width}, 2);
    const Tensor bias = gaussian({width}, 3);
    for (const NormKind kind : {NormKind::layer, NormKind::rms, NormKind::unit_length}) {
      const double total = std::accumulate(values_of(input).begin(), values_of(input).end(), 0.0);
      const double mean = kind == NormKind::layer ? total / static_cast<double>(width) : 0;
      double squares = 0;
      for (const float value : values_of(input)) squares += std::pow(value - mean, 2);
      if (kind != NormKind::unit_length) squares /= static_cast<double>(width);
      std::vector<double> expected(width);
      for (int64_t i = 0; i < width; ++i) {
        expected[i] = (values_of(input)[i] - mean) / std::sqrt(squares) * values_of(gain)[i] +
                      values_of(bias)[i];
      }
      EXPECT_LT(relative_error(norm(input, {kind, gain, bias}), expected), 2e-5) << width;
      EXPECT_EQ(copy_of(norm(Tensor::zeros({1, width}), {kind})), std::vector<float>(width));
    }
  }
}

TEST_P(Rowwise, SoftmaxMatchesFloat64) {
  for (const auto& [width, deviation] : {std::pair{2, 1.0F}, {17, 1e4F}, {51865, 4.0F}}) {
    const Tensor input = gaussian({1, width}, 1, deviation);
    std::vector<double> expected = log_softmax_of(input);
    EXPECT_LT(relative_error(log_softmax(input), expected), 3e-7);
    for (double& value : expected) value = std::exp(value);
    EXPECT_LT(relative_error(softmax(input), expected), 2e-6);
  }
  EXPECT_EQ(copy_of(softmax(Tensor::of(std::vector{-INFINITY, 3e38F, -3e38F}, {1, 3}))),
            (std::vector<float>{0, 1, 0}));
}

TEST_P(Rowwise, PoolsRuns) {
  const Tensor input = Tensor::of(std::vector<float>{1, 8, 3, 2, 5, 6}, {3, 2});
  const std::vector<int64_t> lengths{2, 1};
  EXPECT_EQ(copy_of(pool(input, lengths, Pooling::mean)), (std::vector<float>{2, 5, 5, 6}));
  EXPECT_EQ(copy_of(pool(input, lengths, Pooling::max)), (std::vector<float>{3, 8, 5, 6}));
  EXPECT_EQ(copy_of(pool(input, lengths, Pooling::last)), (std::vector<float>{3, 2, 5, 6}));
}

TEST_P(Rowwise, TopKMatchesASort) {
  const Tensor logits = gaussian({1, 1003}, 1, 5);
  for (float& value : values_of(logits)) value = std::round(value);  // many ties
  const std::vector<double> log_probs = log_softmax_of(logits);
  std::vector<int32_t> order(1003);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t token) { return std::pair(-log_probs[token], token); });
  for (const int k : {1, 8, 300, 2000}) {
    const std::vector<Candidate> best = choose(copy_of(logits), {.candidates = k}).candidates;
    ASSERT_EQ(best.size(), std::min(k, 1003));
    for (size_t rank = 0; rank < best.size(); ++rank) {
      ASSERT_EQ(best[rank].token, order[rank]);
      ASSERT_NEAR(best[rank].log_prob, log_probs[order[rank]], 1e-5);
    }
  }
}

TEST_P(Rowwise, EditsComeBeforeOrAfterNormalizing) {
  const std::vector logits{std::log(4.0F), std::log(3.0F), std::log(1.0F)};
  const Candidate banned =
      choose(logits, {.normalize_first = true, .banned = {{0, 1}}}).candidates.at(0);
  EXPECT_EQ(banned.token, 1);
  EXPECT_NEAR(banned.score, std::log(3.0 / 8), 1e-6);
  EXPECT_NEAR(banned.log_prob, std::log(3.0 / 4), 1e-6);
  TokenRules rules{.penalized = {0}, .penalty = 2, .candidates = 2};
  EXPECT_NEAR(choose(logits, rules).candidates.at(1).score, std::log(2.0 / 6), 1e-6);
  rules.normalize_first = true;
  EXPECT_NEAR(choose(logits, rules).candidates.at(1).score, 2 * std::log(4.0 / 8), 1e-6);
}

TEST_P(Rowwise, PrefersTheUpperTokensOnlyWhenTheirSumWins) {
  EXPECT_EQ(choose({1, 0.5F, 0.4F}, {.prefer_from = 1}).candidates.at(0).token, 1);
  EXPECT_EQ(choose({1, 0.2F, 0.1F}, {.prefer_from = 1}).candidates.at(0).token, 0);
}

TEST_P(Rowwise, TellsBannedLogitsFromBrokenOnes) {
  const TokenChoice none = choose({1, 2}, {.banned = {{0, 2}}});
  EXPECT_TRUE(none.finite && none.candidates.empty());
  for (const std::vector<float>& logits :
       {std::vector{1.0F, NAN}, {NAN, 1.0F}, {INFINITY, 1.0F}, std::vector(40, NAN)}) {
    EXPECT_FALSE(choose(logits, {}).finite);
  }
}

TEST_P(Rowwise, SamplingFollowsTemperatureTopKAndTopP) {
  const std::vector logits{std::log(0.2F), std::log(0.4F), -INFINITY, std::log(0.1F),
                           std::log(0.3F)};
  const auto expect_shares = [&](Sampling sampling, const std::vector<double>& weights) {
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const std::vector<double> actual = shares(logits, sampling);
    for (size_t i = 0; i < weights.size(); ++i) EXPECT_NEAR(actual[i], weights[i] / total, 0.0011);
  };
  expect_shares({.temperature = 1}, {2, 4, 0, 1, 3});
  expect_shares({.temperature = 0.5F}, {4, 16, 0, 1, 9});
  expect_shares({.temperature = 1e-40F}, {0, 1, 0, 0, 0});
  expect_shares({.temperature = 1, .top_k = 2}, {0, 4, 0, 0, 3});
  expect_shares({.temperature = 1, .top_p = 0.75F}, {2, 4, 0, 0, 3});
  expect_shares({.temperature = 1, .top_k = 3, .top_p = 0.75F}, {0, 4, 0, 0, 3});
  expect_shares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0, 0});
  const TokenRules wide{.sampling = {.temperature = 1, .top_p = 0.5F}, .uniform = 0.9999};
  EXPECT_EQ(choose(std::vector<float>(3000), wide).candidates.at(0).token, 1499);
}

}  // namespace
}  // namespace treadle
