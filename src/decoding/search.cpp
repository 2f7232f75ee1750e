#include "decoding/search.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>

namespace treadle {
namespace {

// SplitMix64, as a function of the seed and the step, so that no state is shared between requests.
double uniform_at(uint64_t seed, uint64_t step) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  };
  return static_cast<double>(mix(mix(seed) + (step + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

uint64_t seed_for(const SearchOptions& options) {
  if (options.seed || options.sampling.temperature == 0) return options.seed.value_or(0);
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Lengths lengths_for(const Request& request, const ModelSpec& spec) {
  const SearchOptions& options = request.search;
  const int64_t prompt = std::ssize(request.prompt);
  int64_t most = options.max_new_tokens ? prompt + *options.max_new_tokens
                                        : options.max_length.value_or(spec.max_positions);
  if (!spec.relative_positions) most = std::min(most, spec.max_positions);
  return {prompt, options.min_new_tokens ? prompt + *options.min_new_tokens : options.min_length,
          most};
}

// Enough that `beam_size` of them go on even if every end token is among the best.
int candidates_for(const SearchOptions& options) {
  if (options.beam_size == 1) return 1;
  return options.beam_size * std::max(2, 1 + static_cast<int>(options.end_tokens.size()));
}

}  // namespace

// A beam with one more token.
struct Search::Extension {
  size_t parent;
  int32_t token;
  float score;
  float log_prob;
};

Search::Search(const Request& request, const ModelSpec& spec)
    : request_(request),
      options_(request.search),
      lengths_(lengths_for(request, spec)),
      vocabulary_size_(static_cast<int32_t>(spec.vocabulary_size)),
      candidates_(candidates_for(options_)),
      seed_(seed_for(options_)),
      beams_{{.tokens = request.prompt}} {}

TokenRules Search::rules_for(const Hypothesis& beam) const {
  TokenRules rules = rules_after(beam.tokens, options_, lengths_, vocabulary_size_);
  rules.normalize_first = options_.beam_size > 1;
  rules.candidates = candidates_;
  rules.sampling = options_.sampling;
  rules.uniform = uniform_at(seed_, beam.tokens.size() - lengths_.prompt);
  return rules;
}

void Search::advance(std::span<const TokenChoice> choices) {
  const std::vector<Extension> extensions = best_extensions(choices);
  // Every token is banned.
  if (extensions.empty() && finished_.empty()) return stop(FinishReason::stop);
  std::vector<Extension> running;
  for (int rank = 0; rank < std::ssize(extensions) && std::ssize(running) < options_.beam_size;
       ++rank) {
    if (const std::optional<FinishReason> reason = ending(extensions[rank])) {
      if (rank < options_.beam_size) add_finished(extensions[rank], *reason);
    } else {
      running.push_back(extensions[rank]);
    }
  }
  continue_with(running);
  if (!done() && !can_improve()) beams_.clear();
}

void Search::stop(FinishReason reason) {
  const Hypothesis& beam = beams_.front();
  Outcome outcome{.tokens = {beam.tokens.begin() + lengths_.prompt, beam.tokens.end()},
                  .log_prob = beam.log_prob,
                  .finish_reason = reason};
  outcome.score = penalized(beam.score, std::ssize(outcome.tokens));
  finished_ = {std::move(outcome)};
  beams_.clear();
}

std::span<const int32_t> Search::settled_tokens() const {
  if (done()) return best().tokens;
  if (options_.beam_size > 1) return {};
  return std::span(beams_.front().tokens).subspan(lengths_.prompt);
}

std::vector<Search::Extension> Search::best_extensions(std::span<const TokenChoice> choices) const {
  std::vector<Extension> extensions;
  for (size_t parent = 0; parent < beams_.size(); ++parent) {
    for (const Candidate& candidate : choices[parent].candidates) {
      const float gain = options_.renormalize ? candidate.log_prob : candidate.score;
      extensions.push_back({parent, candidate.token, beams_[parent].score + gain,
                            beams_[parent].log_prob + candidate.log_prob});
    }
  }
  std::ranges::sort(extensions, {}, [](const Extension& extension) {
    return std::tuple(-extension.score, extension.parent, extension.token);
  });
  extensions.resize(std::min<size_t>(extensions.size(), candidates_));
  return extensions;
}

std::optional<FinishReason> Search::ending(const Extension& extension) {
  std::vector<int32_t>& tokens = beams_[extension.parent].tokens;
  const bool at_limit = std::ssize(tokens) + 1 >= lengths_.most;
  if (is_end(extension.token)) {
    // An end token that was forced at the limit still cuts the output short.
    return at_limit && options_.forced_last_token ? FinishReason::length : FinishReason::stop;
  }
  if (request_.stops) {
    tokens.push_back(extension.token);
    const bool stops = request_.stops(std::span(tokens).subspan(lengths_.prompt));
    tokens.pop_back();
    if (stops) return FinishReason::stop;
  }
  return at_limit ? std::optional(FinishReason::length) : std::nullopt;
}

void Search::add_finished(const Extension& extension, FinishReason reason) {
  const std::vector<int32_t>& tokens = beams_[extension.parent].tokens;
  Outcome outcome{.tokens = {tokens.begin() + lengths_.prompt, tokens.end()},
                  .log_prob = extension.log_prob,
                  .finish_reason = reason};
  outcome.score = penalized(extension.score, std::ssize(outcome.tokens) + 1);
  if (!is_end(extension.token)) outcome.tokens.push_back(extension.token);
  const auto place =
      std::ranges::upper_bound(finished_, outcome.score, std::greater(), &Outcome::score);
  finished_.insert(place, std::move(outcome));
  if (std::ssize(finished_) > options_.beam_size) finished_.pop_back();
}

// A beam's last child takes it over, and the others fork it.
void Search::continue_with(std::span<const Extension> extensions) {
  std::vector<int> children(beams_.size());
  for (const Extension& extension : extensions) ++children[extension.parent];
  std::vector<Hypothesis> next;
  next.reserve(extensions.size());
  for (const Extension& extension : extensions) {
    Hypothesis& parent = beams_[extension.parent];
    Hypothesis& child = --children[extension.parent] == 0 ? next.emplace_back(std::move(parent))
                                                          : next.emplace_back(parent);
    child.tokens.push_back(extension.token);
    child.score = extension.score;
    child.log_prob = extension.log_prob;
  }
  beams_ = std::move(next);
}

bool Search::can_improve() const {
  if (std::ssize(finished_) < options_.beam_size) return true;
  if (options_.early_stopping == EarlyStopping::eager) return false;
  const bool longer_is_better =
      options_.early_stopping == EarlyStopping::never && options_.length_penalty > 0;
  const int64_t best_length = longer_is_better ? lengths_.most : length();
  return penalized(beams_.front().score, best_length - lengths_.prompt) > finished_.back().score;
}

bool Search::is_end(int32_t token) const {
  return std::ranges::find(options_.end_tokens, token) != options_.end_tokens.end();
}

float Search::penalized(float score, int64_t new_tokens) const {
  if (options_.beam_size == 1 || new_tokens == 0) return score;
  return score / static_cast<float>(std::pow(new_tokens, options_.length_penalty));
}

}  // namespace treadle
