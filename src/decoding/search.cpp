#include "decoding/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace treadle {

Search::Search(const Request& request, const ModelSpec& spec) : options_(request.search) {
  branches_.emplace_back(request, spec, news_);
}

int64_t Search::width() const {
  const bool branches = options_.alternatives || samples_several();
  return int64_t{options_.beam_size} * (branches ? options_.num_hypotheses : 1);
}

bool Search::done() const {
  return std::ranges::all_of(branches_, &BeamSearch::done);
}

int64_t Search::length() const {
  return std::ranges::find_if_not(branches_, &BeamSearch::done)->length();
}

void Search::fork_samples() {
  if (!samples_several()) return;
  forked_ = true;
  for (int number = 1; number < options_.num_hypotheses; ++number) {
    branches_.push_back(branches_.front().fork(number));
  }
}

void Search::advance(std::span<const TokenChoice> choices) {
  if (branches_.front().branches_next()) return branch_out(choices.front().candidates);
  for (BeamSearch& branch : branches_) {
    const size_t count = branch.beams().size();
    if (count > 0) branch.advance(choices.first(count));
    choices = choices.subspan(count);
  }
}

void Search::stop(FinishReason reason) {
  for (BeamSearch& branch : branches_) branch.stop(reason);
}

std::span<const int32_t> Search::settled_tokens() const {
  const BeamSearch& first = branches_.front();
  if (first.done() || !first.is_greedy() || options_.num_hypotheses > 1) return {};
  return std::span(first.beams().front().tokens).subspan(lengths().output);
}

Outcome Search::outcome() const {
  const size_t wanted = options_.num_hypotheses;
  std::vector<const Finished*> all;
  for (const BeamSearch& branch : branches_) {
    for (const Finished& finished : branch.finished()) {
      if (all.size() < wanted) all.push_back(&finished);
      if (forked_) break;
    }
  }
  // Where the prefix takes all the room, every sample is the same.
  if (!forked_ &&
      (samples_several() || (options_.alternatives && options_.follows_ctranslate2()))) {
    all.assign(wanted, &branches_.front().finished().front());
  }
  if (samples_several()) {
    std::ranges::sort(all, {},
                      [](const Finished* one) { return std::tie(one->score, one->tokens); });
    std::ranges::reverse(all);
  }
  Outcome best = outcome_of(*all.front(), options_);
  for (const Finished* other : std::span(all).subspan(1)) {
    best.others.push_back(outcome_of(*other, options_));
  }
  return best;
}

bool Search::samples_several() const {
  return options_.num_hypotheses > 1 && !options_.alternatives && options_.keeps_one_candidate();
}

// The likeliest is kept whatever its probability.
void Search::branch_out(std::span<const Candidate> candidates) {
  if (candidates.empty()) return stop(FinishReason::stop);
  std::vector<BeamSearch> alternatives;
  for (const Candidate& candidate : candidates) {
    if (!alternatives.empty() && std::exp(candidate.log_prob) < options_.min_alternative_prob)
      break;
    alternatives.push_back(
        branches_.front().alternative(static_cast<int>(alternatives.size()), candidate));
  }
  branches_.swap(alternatives);
  forked_ = true;
}

}  // namespace treadle
