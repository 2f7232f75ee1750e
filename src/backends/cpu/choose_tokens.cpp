// Applies TokenRules to rows of logits, and picks or samples the next tokens.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/vector/softmax.h"
#include "backends/cpu/vector/top_k.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

constexpr float impossible = -std::numeric_limits<float>::infinity();

// Returns whether anything was edited. `before` is the row's normalizer, if the rules need it.
bool edit(std::span<float> logits, const TokenRules& rules, Normalizer before) {
  const float origin = rules.normalize_first ? before.log_total() : 0;
  for (const int32_t token : rules.penalized) {
    const float value = logits[token] - origin;
    logits[token] = origin + (value < 0 ? value * rules.penalty : value / rules.penalty);
  }
  for (const auto [token, amount] : rules.shifts) logits[token] += amount;
  for (const TokenRange range : rules.banned) {
    std::fill(logits.begin() + range.begin, logits.begin() + range.end, impossible);
  }
  if (rules.prefer_from >= 0) {
    const std::span rest = logits.first(rules.prefer_from);
    if (normalizer(logits.subspan(rules.prefer_from)).log_total() > maximum(rest)) {
      std::ranges::fill(rest, impossible);
    }
  }
  return !rules.penalized.empty() || !rules.shifts.empty() || !rules.banned.empty() ||
         rules.prefer_from >= 0;
}

// The index at which the running sum of `weights` passes `uniform` times their total.
size_t draw(std::span<const float> weights, double uniform) {
  double left = 0;
  for (const float weight : weights) left += weight;
  left *= uniform;
  size_t chosen = 0;
  for (size_t index = 0; index < weights.size() && left >= 0; ++index) {
    if (weights[index] > 0) chosen = index;
    left -= weights[index];
  }
  return chosen;
}

int32_t sample(std::span<const float> logits, const TokenRules& rules) {
  const auto [temperature, top_k_limit, top_p] = rules.sampling;
  thread_local std::vector<float> weights;
  weights.resize(logits.size());
  double total = exponentiate(logits, temperature, weights);
  if (top_k_limit == 0 && top_p >= 1) return static_cast<int32_t>(draw(weights, rules.uniform));

  // With top-p alone, look at ever more of the best tokens until they hold enough of the mass.
  for (int64_t count = top_k_limit > 0 ? top_k_limit : 256;; count *= 8) {
    const std::vector<int32_t> best = top_k(logits, count);
    if (top_k_limit > 0) {
      total = 0;
      for (const int32_t token : best) total += weights[token];
    }
    std::vector<float> kept;
    double mass = 0;
    for (size_t rank = 0; rank < best.size() && (rank == 0 || mass < top_p * total); ++rank) {
      mass += kept.emplace_back(weights[best[rank]]);
    }
    if (top_k_limit > 0 || std::ssize(kept) < count) return best[draw(kept, rules.uniform)];
  }
}

void choose(std::span<float> logits, const TokenRules& rules, TokenChoice& choice) {
  choice.candidates.clear();
  choice.finite = true;
  if (rules.forced >= 0) {
    choice.candidates.push_back({.token = rules.forced});
    return;
  }
  const Normalizer before = rules.normalize_first ? normalizer(logits) : Normalizer{};
  const bool edited = edit(logits, rules, before);
  const Normalizer after = edited || !rules.normalize_first ? normalizer(logits) : before;
  choice.finite = !std::isnan(before.log_sum) && !std::isnan(after.log_sum);
  if (!choice.finite || after.log_sum == impossible) return;

  const auto add = [&](int32_t token) {
    const float log_prob = after.apply(logits[token]);
    choice.candidates.push_back(
        {token, log_prob, rules.normalize_first ? before.apply(logits[token]) : log_prob});
  };
  if (rules.sampling.temperature > 0) return add(sample(logits, rules));
  for (const int32_t token : top_k(logits, rules.candidates)) add(token);
}

}  // namespace

void CpuBackend::choose_tokens(OutputRows logits, std::span<const TokenRules> rules,
                               std::span<TokenChoice> choices) const {
  parallel_for(logits.rows, [&](int64_t row) {
    choose(std::span(logits[row], logits.columns), rules[row], choices[row]);
  });
}

}  // namespace treadle::cpu
