#include "decoding/search_options.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "core/errors.h"

namespace treadle {
namespace {

template <class T>
void require(bool valid, std::string_view option, T value, std::string_view range) {
  if (!valid) fail<ArgumentError>("{} must be {}, not {}", option, range, value);
}

void check_tokens(const SearchOptions& options, int64_t vocabulary_size) {
  const auto check = [&](std::string_view option, std::span<const int32_t> tokens) {
    check_token_ids(option, tokens, vocabulary_size);
  };
  check("eos_token_id", options.end_tokens);
  check("suppress_tokens", options.suppress_tokens);
  check("begin_suppress_tokens", options.begin_suppress_tokens);
  check("allowed_tokens", options.allowed_tokens);
  for (const auto& [token, bias] : options.logit_bias) {
    check("logit_bias", {&token, 1});
    require(std::abs(bias) <= 100, "logit_bias", bias, "between -100 and 100");
  }
  for (const auto& word : options.bad_words) check("bad_words_ids", word);
  if (options.forced_first_token) check("forced_bos_token_id", {&*options.forced_first_token, 1});
  if (options.forced_last_token) check("forced_eos_token_id", {&*options.forced_last_token, 1});
  if (const auto& rules = options.timestamps) {
    check("the timestamp rules", std::vector{rules->first_timestamp, rules->no_timestamps});
    require(!options.end_tokens.empty() && rules->max_initial >= 0, "max_initial_timestamp_index",
            rules->max_initial, "0 or more, in a model with an end token");
  }
}

void check_hypotheses(const SearchOptions& options) {
  const float patience = options.patience.value_or(1);
  const int count = options.num_hypotheses;
  require(patience > 0 && patience * static_cast<float>(options.beam_size) <= max_hypotheses,
          "patience", patience, fmt::format("above 0, and at most {} / beam_size", max_hypotheses));
  require(count >= 1 && count <= max_hypotheses, "num_hypotheses", count,
          fmt::format("between 1 and {}", max_hypotheses));
  require(options.alternatives || options.min_alternative_prob == 0, "min_alternative_prob",
          options.min_alternative_prob, "0 without alternatives");
  if (options.alternatives) {
    require(count * options.beam_size <= max_hypotheses, "num_hypotheses", count,
            fmt::format("at most {} / beam_size for alternatives", max_hypotheses));
    require(options.prefix_bias == 0, "prefix_bias", options.prefix_bias, "0 for alternatives");
    require(options.min_alternative_prob >= 0 && options.min_alternative_prob <= 1,
            "min_alternative_prob", options.min_alternative_prob, "between 0 and 1");
  } else if (!options.keeps_one_candidate()) {
    require(count <= options.enough_hypotheses(), "num_hypotheses", count,
            fmt::format("at most beam_size × patience, which is {}", options.enough_hypotheses()));
  } else if (options.sampling.temperature == 0 && !options.follows_ctranslate2()) {
    require(count == 1, "num_hypotheses", count, "1 without beams, sampling or alternatives");
  }
  require(options.prefix_bias >= 0 && options.prefix_bias < 1, "prefix_bias", options.prefix_bias,
          "at least 0 and below 1");
  require(std::abs(options.coverage_penalty) <= 1e6F, "coverage_penalty", options.coverage_penalty,
          "between -1e6 and 1e6");
}

void set_tokens(const DecodingOptions& chosen, int64_t vocabulary_size, SearchOptions& options) {
  if (chosen.suppress_tokens) options.suppress_tokens = *chosen.suppress_tokens;
  if (chosen.suppress_sequences) {
    options.bad_words = *chosen.suppress_sequences;
    for (const auto& word : options.bad_words) {
      check_token_ids("suppress_sequences", word, vocabulary_size);
    }
  }
  if (chosen.end_tokens) {
    options.end_tokens = *chosen.end_tokens;
    check_token_ids("end_tokens", options.end_tokens, vocabulary_size);
    if (options.forced_last_token && !options.is_end(*options.forced_last_token)) {
      options.forced_last_token.reset();
    }
  }
  options.allowed_tokens = chosen.allowed_tokens;
  if (options.allowed_tokens.empty()) return;
  for (const int32_t token : options.end_tokens) options.allowed_tokens.push_back(token);
}

}  // namespace

bool SearchOptions::is_end(int32_t token) const {
  return std::ranges::find(end_tokens, token) != end_tokens.end();
}

int SearchOptions::enough_hypotheses() const {
  return std::max(
      1, static_cast<int>(std::lround(static_cast<float>(beam_size) * patience.value_or(1))));
}

void check_token_ids(std::string_view what, std::span<const int32_t> tokens,
                     int64_t vocabulary_size) {
  for (const int32_t token : tokens) {
    if (token < 0 || token >= vocabulary_size) {
      fail<ArgumentError>("{} holds token {}, but the model's tokens are 0 to {}", what, token,
                          vocabulary_size - 1);
    }
  }
}

void check_options(const SearchOptions& options, int64_t vocabulary_size) {
  const auto [temperature, top_k, top_p] = options.sampling;
  require(options.beam_size >= 1 && options.beam_size <= max_beam_size, "beam_size",
          options.beam_size, fmt::format("between 1 and {}", max_beam_size));
  require(std::isfinite(temperature) && temperature >= 0, "temperature", temperature, "0 or more");
  require(temperature == 0 || options.beam_size == 1 || options.follows_ctranslate2(), "beam_size",
          options.beam_size, "1 when sampling at a temperature above 0");
  require(top_k >= 0, "top_k", top_k, "0 or more");
  require(top_p >= 0 && top_p <= 1, "top_p", top_p, "between 0 and 1");
  for (const auto& [option, count] :
       {std::pair{"max_new_tokens", options.max_new_tokens.value_or(0)},
        {"min_new_tokens", options.min_new_tokens.value_or(0)},
        {"max_length", options.max_length.value_or(0)},
        {"no_repeat_ngram_size", options.no_repeat_ngram_size}}) {
    require(count >= 0, option, count, "0 or more");
  }
  require(std::abs(options.length_penalty) <= 10, "length_penalty", options.length_penalty,
          "between -10 and 10");
  require(options.repetition_penalty >= 1e-6F && options.repetition_penalty <= 1e6F,
          "repetition_penalty", options.repetition_penalty, "between 1e-6 and 1e6");
  require(std::abs(options.frequency_penalty) <= 100, "frequency_penalty",
          options.frequency_penalty, "between -100 and 100");
  require(std::abs(options.presence_penalty) <= 100, "presence_penalty", options.presence_penalty,
          "between -100 and 100");
  require(options.top_log_probs >= 0 && options.top_log_probs <= 20, "top_log_probs",
          options.top_log_probs, "between 0 and 20");
  check_hypotheses(options);
  check_tokens(options, vocabulary_size);
}

void refuse_text_options(const DecodingOptions& chosen) {
  if (!chosen.stop.empty()) fail<ArgumentError>("stop strings don't apply to transcription");
  for (const auto& [option, is_set] : {std::pair{"end_tokens", chosen.end_tokens.has_value()},
                                       {"allowed_tokens", !chosen.allowed_tokens.empty()},
                                       {"num_hypotheses", chosen.num_hypotheses != 1},
                                       {"alternatives", chosen.alternatives},
                                       {"min_alternative_prob", chosen.min_alternative_prob != 0},
                                       {"return_end_token", chosen.return_end_token},
                                       {"return_log_probs", chosen.return_log_probs},
                                       {"return_logits", chosen.return_logits},
                                       {"on_token", chosen.on_token != nullptr}}) {
    if (is_set) fail<ArgumentError>("{} doesn't apply to transcription", option);
  }
  refuse_generator_options(chosen, "transcription");
}

void refuse_generator_options(const DecodingOptions& chosen, std::string_view task) {
  for (const auto& [option, is_set] :
       {std::pair{"static_prompt", !chosen.static_prompt.empty()},
        {"top_log_probs", chosen.top_log_probs != 0},
        {"adapter", !chosen.adapter.empty()},
        {"reuse_prefix", chosen.reuse_prefix.has_value()},
        {"prompt_lookup", chosen.prompt_lookup},
        {"draft_tokens", chosen.draft_tokens != DecodingOptions().draft_tokens}}) {
    if (is_set) fail<ArgumentError>("{} doesn't apply to {}", option, task);
  }
}

SearchOptions with_overrides(SearchOptions defaults, const DecodingOptions& chosen,
                             int64_t vocabulary_size) {
  SearchOptions options = std::move(defaults);
  // Asking for beams or for sampling switches the model's default of the other off.
  if (chosen.beam_size > 1) options.sampling.temperature = 0;
  if (chosen.temperature > 0) options.beam_size = 1;
  // An explicit minimum lifts a lower limit of the model's config.
  const auto limit = options.max_new_tokens ? options.max_new_tokens : options.max_length;
  if (limit && chosen.min_new_tokens >= *limit) options.max_new_tokens = chosen.min_new_tokens;
  const auto set = [](auto& option, const auto& value) {
    if (value) option = *value;
  };
  set(options.beam_size, chosen.beam_size);
  set(options.max_new_tokens, chosen.max_new_tokens);
  set(options.min_new_tokens, chosen.min_new_tokens);
  set(options.sampling.temperature, chosen.temperature);
  set(options.sampling.top_k, chosen.top_k);
  set(options.sampling.top_p, chosen.top_p);
  set(options.seed, chosen.seed);
  set(options.length_penalty, chosen.length_penalty);
  set(options.repetition_penalty, chosen.repetition_penalty);
  set(options.frequency_penalty, chosen.frequency_penalty);
  set(options.presence_penalty, chosen.presence_penalty);
  options.logit_bias.assign(chosen.logit_bias.begin(), chosen.logit_bias.end());
  set(options.no_repeat_ngram_size, chosen.no_repeat_ngram_size);
  set(options.early_stopping, chosen.early_stopping);
  set(options.policy, chosen.policy);
  set(options.patience, chosen.patience);
  options.num_hypotheses = chosen.num_hypotheses;
  options.alternatives = chosen.alternatives;
  options.min_alternative_prob = chosen.min_alternative_prob;
  options.return_end_token = chosen.return_end_token;
  options.return_log_probs = chosen.return_log_probs;
  options.return_logits = chosen.return_logits;
  options.top_log_probs = chosen.top_log_probs;
  set_tokens(chosen, vocabulary_size, options);
  check_options(options, vocabulary_size);
  return options;
}

}  // namespace treadle
