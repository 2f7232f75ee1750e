#pragma once

#include <memory>
#include <span>
#include <vector>

#include "decoding/request.h"

namespace treadle {

// What a step showed of one row, beyond its candidates. Each part is empty unless it is needed.
struct Observation {
  std::vector<float> attention;  // over the source's positions
  std::vector<float> logits;     // after the rules' edits
  std::vector<TokenLogProb> best;
};

struct TokenRecord {
  float log_prob = 0;
  std::shared_ptr<const Observation> observed;
};

struct Hypothesis {
  std::vector<int32_t> tokens;  // with the prompt
  KvCache cache;
  float score = 0;
  float log_prob = 0;
  bool biased = false;                          // towards the prefix, which it has followed so far
  std::vector<TokenRecord> records;             // of the output's tokens, if the options need any
  std::shared_ptr<const Observation> observed;  // at the step under way
};

// A hypothesis that has ended.
struct Finished {
  std::vector<int32_t> tokens;  // of the output, with any end token
  std::vector<TokenRecord> records;
  float score = 0;  // with its penalties
  float log_prob = 0;
  FinishReason reason = FinishReason::stop;
  bool has_end_token = false;
};

// A token for a request's `on_token`.
struct NewToken {
  TokenEvent event;  // without its logits
  std::shared_ptr<const Observation> observed;
};

// The sum, over the source's positions, of the log of the attention that each got, up to 1.
float log_coverage(std::span<const TokenRecord> records);

// With the parts that the options ask for.
Outcome outcome_of(const Finished& finished, const SearchOptions& options);

}  // namespace treadle
