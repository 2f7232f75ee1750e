#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decoding/extensions.h"
#include "decoding/token_rules.h"

namespace treadle {

// One beam search, by either policy. Greedy search and sampling are the same with one beam and one
// candidate. It sees only chosen tokens, never a model.
class BeamSearch {
 public:
  // `request` must outlive the search, and so must `news`, which gets the tokens for its callback.
  BeamSearch(const Request& request, const ModelSpec& spec, std::vector<NewToken>& news);

  // A copy with random numbers of its own, which reports its tokens under `number`.
  BeamSearch fork(int number) const;
  // Whether the next token is the one at which alternatives branch.
  bool branches_next() const {
    return seeks_alternatives_ && !done() && length() == lengths_.prompt;
  }
  // The fork that takes `first` there.
  BeamSearch alternative(int number, const Candidate& first) const;

  Lengths lengths() const { return lengths_; }
  bool is_greedy() const { return candidates_ == 1; }  // or samples
  // The running hypotheses. At the start there is one, with no cache yet: the prompt, and the
  // forced prefix unless its steps are to be observed.
  std::span<Hypothesis> beams() { return beams_; }
  std::span<const Hypothesis> beams() const { return beams_; }
  bool done() const { return beams_.empty(); }
  // Of each running hypothesis, prompt included.
  int64_t length() const { return std::ssize(beams_.front().tokens); }

  TokenRules rules_for(const Hypothesis& beam) const;
  // Takes one choice for each beam.
  void advance(std::span<const TokenChoice> choices);
  // Ends the search with the best running hypothesis as its result.
  void stop(FinishReason reason);

  // Best first. Once done, there is at least one.
  std::span<const Finished> finished() const { return finished_; }
  // Once done, for a request that reuses prefixes: the sequence that ran last, if it was alone or
  // was stopped.
  const Hypothesis& last() const { return last_; }

 private:
  bool draws_from_extensions() const;
  std::vector<Extension> best_extensions(std::span<const TokenChoice> choices) const;
  void follow(const Extension& extension);
  void select_as_transformers(std::span<const Extension> extensions);
  void select_as_ctranslate2(std::span<const Extension> extensions);
  bool can_improve() const;

  std::optional<FinishReason> ending(const Extension& extension);
  bool keeps_bias(const Hypothesis& beam, int32_t token) const;
  void extend(Hypothesis& beam, const Extension& extension) const;
  void continue_with(std::span<const Extension> extensions);
  void add_finished(const Extension& extension, FinishReason reason);
  Finished finish(Hypothesis beam, FinishReason reason, bool has_end_token) const;
  float penalized(float score, int64_t tokens) const;

  const Request& request_;
  const SearchOptions& options_;
  std::vector<NewToken>& news_;
  Lengths lengths_;
  int32_t vocabulary_size_;
  std::vector<TokenRange> disallowed_;
  int candidates_;
  uint64_t seed_;
  int number_ = 0;
  bool seeks_alternatives_;
  bool keeps_records_;
  float earlier_score_ = 0;  // which no penalty touches

  std::vector<Hypothesis> beams_;
  Hypothesis last_;
  std::vector<Finished> finished_;
  int finished_count_ = 0;  // those that were dropped too
  bool best_finished_ = false;
};

}  // namespace treadle
