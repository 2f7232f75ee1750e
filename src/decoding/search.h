#pragma once

#include <span>
#include <utility>
#include <vector>

#include "decoding/beam_search.h"

namespace treadle {

// All of a request's search. It starts as one beam search, which several samples or alternatives
// turn into one for each. They share the cache of the prompt, and go in step.
class Search {
 public:
  // `request` must outlive the search.
  Search(const Request& request, const ModelSpec& spec);
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search() = default;

  Lengths lengths() const { return branches_.front().lengths(); }
  // The most hypotheses that it runs at once.
  int64_t width() const;
  bool done() const;
  // Of each running hypothesis, prompt included.
  int64_t length() const;

  // The only hypothesis: until the model has read it, or all along if the width is 1.
  Hypothesis& start() { return branches_.front().beams().front(); }
  // Call it once the model has.
  void fork_samples();
  // Calls `visit(branch, hypothesis)` for each that is running, in the order of the choices.
  template <class Visit>
  void for_each_beam(const Visit& visit) {
    for (BeamSearch& branch : branches_) {
      for (Hypothesis& beam : branch.beams()) visit(branch, beam);
    }
  }

  // Takes one choice for each running hypothesis.
  void advance(std::span<const TokenChoice> choices);
  // Ends every branch, or one, with its best running hypothesis as the result.
  void stop(FinishReason reason);
  void stop(int branch, FinishReason reason) { branches_[branch].stop(reason); }

  // The tokens for the request's callback since the last call.
  std::vector<NewToken> take_news() { return std::exchange(news_, {}); }
  // The output's tokens that are certain so far: none, with several hypotheses, or once done.
  std::span<const int32_t> settled_tokens() const;
  // Once done.
  Outcome outcome() const;
  const Hypothesis& last() const { return branches_.front().last(); }

 private:
  bool samples_several() const;
  void branch_out(std::span<const Candidate> candidates);

  const SearchOptions& options_;
  std::vector<NewToken> news_;
  std::vector<BeamSearch> branches_;
  bool forked_ = false;
};

}  // namespace treadle
