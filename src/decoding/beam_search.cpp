#include "decoding/beam_search.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "backends/mixed_bits.h"

namespace treadle {
namespace {

// SplitMix64, as a function of the seed and the step, so that no state is shared between requests.
// Each hypothesis, and each rank among its extensions, has a stream of its own.
double uniform_at(uint64_t seed, uint64_t step, uint64_t hypothesis, uint64_t rank = 0) {
  const uint64_t stream = mixed_bits(seed ^ mixed_bits(hypothesis << 32 | rank));
  return static_cast<double>(mixed_bits(stream + (step + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

uint64_t seed_for(const SearchOptions& options) {
  if (options.seed || options.sampling.temperature == 0) return options.seed.value_or(0);
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Lengths lengths_for(const Request& request, const ModelSpec& spec) {
  const SearchOptions& options = request.search;
  const bool counts_prefix = options.follows_ctranslate2();
  const int64_t output = std::ssize(request.prompt);
  const int64_t forced = options.prefix_bias > 0 ? 0 : std::ssize(request.prefix);
  const int64_t start = counts_prefix ? output : output + forced;
  // The model never reads the last token, so CTranslate2 gives it no position.
  const int64_t capacity = spec.max_positions + (options.follows_ctranslate2() ? 1 : 0);
  int64_t most = options.max_new_tokens ? start + *options.max_new_tokens
                                        : options.max_length.value_or(capacity);
  if (!spec.relative_positions) most = std::min(most, capacity);
  const int64_t prompt = output + std::clamp<int64_t>(most - output, 0, forced);
  const int64_t seen = options.alternatives ? prompt : output;
  return {.output = output,
          .prompt = prompt,
          .seen = counts_prefix ? seen : 0,
          .counted = counts_prefix ? seen : prompt,
          .least = options.min_new_tokens ? start + *options.min_new_tokens : options.min_length,
          .most = most};
}

// Transformers takes enough that `beam_size` of them go on even if every end token is among the
// best.
int candidates_for(const SearchOptions& options) {
  if (options.keeps_one_candidate()) return 1;
  if (options.follows_ctranslate2()) return 2 * options.beam_size;
  return options.beam_size * std::max(2, 1 + static_cast<int>(options.end_tokens.size()));
}

}  // namespace

BeamSearch::BeamSearch(const Request& request, const ModelSpec& spec, std::vector<NewToken>& news)
    : request_(request),
      options_(request.search),
      news_(news),
      lengths_(lengths_for(request, spec)),
      vocabulary_size_(static_cast<int32_t>(spec.vocabulary_size)),
      disallowed_(ranges_without(options_.allowed_tokens, vocabulary_size_)),
      candidates_(candidates_for(options_)),
      seed_(seed_for(options_)),
      seeks_alternatives_(options_.alternatives),
      keeps_records_(options_.return_log_probs || options_.observes()),
      beams_{{.tokens = request.prompt,
              .biased = options_.prefix_bias > 0 && !request.prefix.empty()}} {
  if (request.on_token || options_.observes()) return;
  for (const int32_t token : std::span(request.prefix).first(lengths_.prompt - lengths_.output)) {
    extend(beams_.front(), {.token = token});
  }
}

BeamSearch BeamSearch::fork(int number) const {
  BeamSearch copy = *this;
  copy.number_ = number;
  return copy;
}

BeamSearch BeamSearch::alternative(int number, const Candidate& first) const {
  BeamSearch branch = fork(number);
  branch.seeks_alternatives_ = false;
  Extension extension = extension_of(beams_, 0, first, options_);
  // CTranslate2 completes it by a search that knows nothing of the tokens so far.
  if (options_.follows_ctranslate2()) {
    branch.earlier_score_ = std::exchange(extension.score, 0);
    branch.lengths_.seen = branch.lengths_.counted = length() + 1;
  }
  branch.follow(extension);
  return branch;
}

TokenRules BeamSearch::rules_for(const Hypothesis& beam) const {
  TokenRules rules = rules_after(beam.tokens, options_, lengths_, vocabulary_size_);
  rules.banned.insert(rules.banned.end(), disallowed_.begin(), disallowed_.end());
  rules.normalize_first = options_.beam_size > 1 && !options_.follows_ctranslate2();
  if (branches_next()) {
    for (const int32_t token : options_.end_tokens) rules.banned.push_back({token, token + 1});
    rules.candidates = options_.num_hypotheses;
  } else if (draws_from_extensions()) {
    const int top_k = options_.sampling.top_k;
    rules.candidates = top_k > 0 ? std::min(top_k, vocabulary_size_) : vocabulary_size_;
  } else {
    rules.candidates = candidates_;
    rules.sampling = options_.sampling;
    rules.uniform = uniform_at(seed_, length() - lengths_.prompt, number_);
  }
  return rules;
}

void BeamSearch::advance(std::span<const TokenChoice> choices) {
  if (length() < lengths_.prompt) {
    return follow({.token = request_.prefix[length() - lengths_.output]});
  }
  const std::vector<Extension> extensions = best_extensions(choices);
  if (extensions.empty()) {  // every token is banned
    if (finished_.empty()) return stop(FinishReason::stop);
    return beams_.clear();
  }
  if (is_greedy()) return follow(extensions.front());
  if (options_.follows_ctranslate2()) return select_as_ctranslate2(extensions);
  select_as_transformers(extensions);
}

void BeamSearch::stop(FinishReason reason) {
  if (done()) return;
  Hypothesis& best = *std::ranges::max_element(beams_, {}, &Hypothesis::score);
  if (request_.reuses_prefix) last_ = best;
  finished_ = {finish(std::move(best), reason, false)};
  beams_.clear();
}

// The token kernels sample from one row as it is, so they can't serve beams or a bias.
bool BeamSearch::draws_from_extensions() const {
  return options_.sampling.temperature > 0 && (!is_greedy() || beams_.front().biased);
}

std::vector<Extension> BeamSearch::best_extensions(std::span<const TokenChoice> choices) const {
  const size_t step = length() - lengths_.output;
  const bool favours =
      step < request_.prefix.size() && forced_after(length(), options_, lengths_) < 0;
  std::vector<Extension> ranked =
      ranked_extensions(beams_, choices, options_, favours ? request_.prefix[step] : -1);
  if (draws_from_extensions()) {
    return drawn_extensions(ranked, options_.sampling, candidates_, [&](size_t rank) {
      return uniform_at(seed_, length() - lengths_.prompt, number_, rank);
    });
  }
  ranked.resize(std::min<size_t>(ranked.size(), candidates_));
  return ranked;
}

// The only beam takes the only extension.
void BeamSearch::follow(const Extension& extension) {
  const std::optional<FinishReason> reason = ending(extension);
  if (request_.on_token) {
    news_.push_back({{.hypothesis = number_,
                      .step = length() - lengths_.output,
                      .token_id = extension.token,
                      .log_prob = extension.gain,
                      .is_last = reason.has_value()},
                     beams_.front().observed});
  }
  if (!reason) return extend(beams_.front(), extension);
  add_finished(extension, *reason);
  if (request_.reuses_prefix) last_ = std::move(beams_.front());
  beams_.clear();
}

void BeamSearch::select_as_transformers(std::span<const Extension> extensions) {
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

// The first half of the extensions take the beams' places. One that ends leaves its place to the
// next of the other half that doesn't, or keeps it if there is none.
void BeamSearch::select_as_ctranslate2(std::span<const Extension> extensions) {
  const size_t places = std::min<size_t>(options_.beam_size, extensions.size());
  const bool at_limit = length() + 1 >= lengths_.most;
  // Right after a forced prefix, only the best extension may be an end token. The others give way
  // to the lowest token, with no chance, which counts as finished if that is an end token too.
  const bool after_prefix = length() == lengths_.prompt && lengths_.prompt > lengths_.output;
  const auto is_void = [&](size_t rank) {
    return after_prefix && rank > 0 && options_.is_end(extensions[rank].token);
  };
  const auto ends = [&](size_t rank) {
    if (!is_void(rank)) return ending(extensions[rank]).has_value();
    const bool lacks_first = !disallowed_.empty() && disallowed_.front().begin == 0;
    return options_.is_end(lacks_first ? disallowed_.front().end : 0);
  };
  std::vector<Extension> running;
  std::vector<bool> biases;
  size_t spare = places;
  for (size_t place = 0; place < places; ++place) {
    size_t rank = place;
    if (ends(place)) {
      if (is_void(place)) {
        ++finished_count_;
      } else {
        add_finished(extensions[place], ending(extensions[place]).value_or(FinishReason::stop));
      }
      best_finished_ |= place == 0;
      while (spare < extensions.size() && ends(spare)) ++spare;
      if (spare < extensions.size()) {
        rank = spare++;
      } else if (request_.stops || std::ssize(extensions) < candidates_) {
        continue;
      }
    }
    if (at_limit || is_void(rank)) continue;
    running.push_back(extensions[rank]);
    // The bias stays with a place in the ranking, and not with a hypothesis.
    if (options_.prefix_bias == 0) continue;
    const Hypothesis& holder = beams_[std::min(place, beams_.size() - 1)];
    biases.push_back(keeps_bias(holder, extensions[place].token));
  }
  continue_with(running);
  for (size_t place = 0; place < biases.size(); ++place) beams_[place].biased = biases[place];
  if (!done() && !can_improve()) beams_.clear();
}

bool BeamSearch::can_improve() const {
  if (finished_.empty()) return true;
  if (options_.follows_ctranslate2() && options_.length_penalty == 0 &&
      options_.coverage_penalty == 0) {
    return !best_finished_ ||
           finished_count_ < (options_.alternatives ? 1 : options_.num_hypotheses);
  }
  if (finished_count_ < options_.enough_hypotheses()) return true;
  if (options_.follows_ctranslate2() || options_.patience ||
      options_.early_stopping == EarlyStopping::eager) {
    return false;
  }
  const bool longer_is_better =
      options_.early_stopping == EarlyStopping::never && options_.length_penalty > 0;
  const int64_t best_length = longer_is_better ? lengths_.most : length();
  return penalized(beams_.front().score, best_length - lengths_.counted) >
         finished_[options_.beam_size - 1].score;
}

std::optional<FinishReason> BeamSearch::ending(const Extension& extension) {
  std::vector<int32_t>& tokens = beams_[extension.parent].tokens;
  const bool at_limit = std::ssize(tokens) + 1 >= lengths_.most;
  const bool is_chosen = std::ssize(tokens) >= lengths_.prompt;
  if (is_chosen && options_.is_end(extension.token)) {
    // An end token that was forced at the limit still cuts the output short.
    return at_limit && options_.forced_last_token ? FinishReason::length : FinishReason::stop;
  }
  if (is_chosen && request_.stops) {
    tokens.push_back(extension.token);
    const bool stops = request_.stops(std::span(tokens).subspan(lengths_.output));
    tokens.pop_back();
    if (stops) return FinishReason::stop;
  }
  return at_limit ? std::optional(FinishReason::length) : std::nullopt;
}

// Whether it is still biased after it takes `token`.
bool BeamSearch::keeps_bias(const Hypothesis& beam, int32_t token) const {
  const size_t step = beam.tokens.size() - lengths_.output;
  return beam.biased && step + 1 < request_.prefix.size() && token == request_.prefix[step];
}

void BeamSearch::extend(Hypothesis& beam, const Extension& extension) const {
  beam.biased = keeps_bias(beam, extension.token);
  beam.tokens.push_back(extension.token);
  beam.score = extension.score;
  beam.log_prob = extension.log_prob;
  if (keeps_records_) beam.records.push_back({extension.gain, std::move(beam.observed)});
  beam.observed = nullptr;
}

// A beam's last child takes it over, and the others fork it.
void BeamSearch::continue_with(std::span<const Extension> extensions) {
  std::vector<int> children(beams_.size());
  for (const Extension& extension : extensions) ++children[extension.parent];
  std::vector<Hypothesis> next;
  next.reserve(extensions.size());
  for (const Extension& extension : extensions) {
    Hypothesis& parent = beams_[extension.parent];
    extend(--children[extension.parent] == 0 ? next.emplace_back(std::move(parent))
                                             : next.emplace_back(parent),
           extension);
  }
  beams_ = std::move(next);
}

void BeamSearch::add_finished(const Extension& extension, FinishReason reason) {
  const Hypothesis& parent = beams_[extension.parent];
  Hypothesis last{.tokens = parent.tokens, .records = parent.records, .observed = parent.observed};
  extend(last, extension);
  const bool has_end_token = length() >= lengths_.prompt && options_.is_end(extension.token);
  Finished finished = finish(std::move(last), reason, has_end_token);
  const auto place =
      std::ranges::upper_bound(finished_, finished.score, std::greater(), &Finished::score);
  finished_.insert(place, std::move(finished));
  ++finished_count_;
  if (std::ssize(finished_) > std::max(options_.beam_size, options_.num_hypotheses)) {
    finished_.pop_back();
  }
}

Finished BeamSearch::finish(Hypothesis beam, FinishReason reason, bool has_end_token) const {
  const int64_t uncounted = has_end_token && !options_.end_token_in_length ? 1 : 0;
  const int64_t count =
      std::max<int64_t>(std::ssize(beam.tokens) - lengths_.counted - uncounted, 0);
  float score = earlier_score_ + penalized(beam.score, count);
  if (options_.coverage_penalty != 0) {
    score += options_.coverage_penalty * log_coverage(std::span(beam.records).last(count));
  }
  beam.tokens.erase(beam.tokens.begin(), beam.tokens.begin() + lengths_.output);
  return {std::move(beam.tokens), std::move(beam.records), score, beam.log_prob, reason,
          has_end_token};
}

float BeamSearch::penalized(float score, int64_t tokens) const {
  if (score == 0 || (options_.beam_size == 1 && !options_.follows_ctranslate2())) return score;
  return score / static_cast<float>(std::pow(tokens, options_.length_penalty));
}

}  // namespace treadle
