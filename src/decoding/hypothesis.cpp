#include "decoding/hypothesis.h"

#include <algorithm>
#include <cmath>

namespace treadle {
namespace {

Tensor stacked(std::span<const TokenRecord> records, std::vector<float> Observation::* part) {
  const auto row_of = [&](const TokenRecord& record) {
    return std::span<const float>((*record.observed).*part);
  };
  Tensor rows =
      Tensor::empty({std::ssize(records), records.empty() ? 0 : std::ssize(row_of(records[0]))});
  auto* next = rows.data<float>();
  for (const TokenRecord& record : records) next = std::ranges::copy(row_of(record), next).out;
  return rows;
}

}  // namespace

float log_coverage(std::span<const TokenRecord> records) {
  if (records.empty()) return 0;
  float sum = 0;
  for (size_t position = 0; position < records[0].observed->attention.size(); ++position) {
    float coverage = 0;
    for (const TokenRecord& record : records) coverage += record.observed->attention[position];
    if (coverage > 0) sum += std::log(std::min(coverage, 1.0F));
  }
  return sum;
}

Outcome outcome_of(const Finished& finished, const SearchOptions& options) {
  Outcome outcome{.tokens = finished.tokens,
                  .score = finished.score,
                  .log_prob = finished.log_prob,
                  .finish_reason = finished.reason};
  std::vector<int32_t>& tokens = outcome.tokens;
  if (!options.return_end_token) {
    if (finished.has_end_token) tokens.pop_back();
    // CTranslate2 also drops those that a prefix ends with.
    while (options.follows_ctranslate2() && !tokens.empty() && options.is_end(tokens.back())) {
      tokens.pop_back();
      if (finished.reason == FinishReason::length) outcome.finish_reason = FinishReason::stop;
    }
  }
  if (options.return_log_probs) {
    for (const TokenRecord& record : finished.records) {
      outcome.token_log_probs.push_back(record.log_prob);
    }
  }
  if (options.top_log_probs > 0) {
    for (const TokenRecord& record : finished.records) {
      outcome.top_log_probs.push_back(record.observed->best);
    }
  }
  if (options.return_logits) outcome.token_logits = stacked(finished.records, &Observation::logits);
  if (options.return_attention) {
    outcome.attention = stacked(finished.records, &Observation::attention);
  }
  return outcome;
}

}  // namespace treadle
