#pragma once

#include <span>
#include <vector>

#include "decoding/request.h"
#include "decoding/token_rules.h"

namespace treadle {

struct Hypothesis {
  std::vector<int32_t> tokens;  // with the prompt
  KvCache cache;
  float score = 0;
  float log_prob = 0;
};

// Beam search by Transformers' policy. Greedy search and sampling are the same with one beam and
// one candidate. It sees only chosen tokens, never a model.
class Search {
 public:
  // `request` must outlive the search.
  Search(const Request& request, const ModelSpec& spec);

  Lengths lengths() const { return lengths_; }
  // The running hypotheses, best first. At the start there is one, the prompt, with no cache yet.
  std::span<Hypothesis> beams() { return beams_; }
  bool done() const { return beams_.empty(); }
  // Of each running hypothesis, prompt included.
  int64_t length() const { return std::ssize(beams_.front().tokens); }

  TokenRules rules_for(const Hypothesis& beam) const;
  // Takes one choice for each beam.
  void advance(std::span<const TokenChoice> choices);
  // Ends the search with the best running hypothesis as its result.
  void stop(FinishReason reason);

  // The new tokens that are certain so far, which with several beams is none until the end.
  std::span<const int32_t> settled_tokens() const;
  // Once done.
  const Outcome& best() const { return finished_.front(); }

 private:
  struct Extension;

  std::vector<Extension> best_extensions(std::span<const TokenChoice> choices) const;
  std::optional<FinishReason> ending(const Extension& extension);
  void add_finished(const Extension& extension, FinishReason reason);
  void continue_with(std::span<const Extension> extensions);
  bool can_improve() const;
  bool is_end(int32_t token) const;
  float penalized(float score, int64_t new_tokens) const;

  const Request& request_;
  const SearchOptions& options_;
  Lengths lengths_;
  int32_t vocabulary_size_;
  int candidates_;
  uint64_t seed_;
  std::vector<Hypothesis> beams_;
  std::vector<Outcome> finished_;  // best first
};

}  // namespace treadle
