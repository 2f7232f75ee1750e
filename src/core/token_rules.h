#pragma once

#include <cstdint>
#include <vector>

namespace treadle {

struct TokenRange {
  int32_t begin = 0;
  int32_t end = 0;
};

struct TokenShift {
  int32_t token = 0;
  float amount = 0;  // added to its logit
};

struct Sampling {
  float temperature = 0;  // 0 doesn't sample
  int top_k = 0;          // 0 keeps every token
  float top_p = 1;
};

// How the next tokens are chosen from one row of logits. It is plain data, so that any backend can
// apply it. The edits are made in the order of the fields.
struct TokenRules {
  // Edit log-probabilities, as Transformers' beam search does, and not logits.
  bool normalize_first = false;
  std::vector<int32_t> penalized;  // without duplicates
  float penalty = 1;
  std::vector<TokenShift> shifts;  // without duplicates
  std::vector<TokenRange> banned;
  // If set, the tokens below this one are banned when the rest together are likelier than any of
  // them.
  int32_t prefer_from = -1;
  // If set, this is the only candidate, with probability one.
  int32_t forced = -1;

  int candidates = 1;  // how many of the best to return when not sampling
  Sampling sampling;
  double uniform = 0;  // the random number for sampling, in [0, 1)
};

struct Candidate {
  int32_t token = 0;
  float log_prob = 0;  // normalized after the edits, at temperature 1
  float score = 0;     // the same, but only normalized before the edits under `normalize_first`
};

struct TokenChoice {
  std::vector<Candidate> candidates;  // best first; none if every token is banned
  bool finite = true;                 // false if the logits held NaN or +infinity
};

}  // namespace treadle
