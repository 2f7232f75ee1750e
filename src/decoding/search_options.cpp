#include "decoding/search_options.h"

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
    for (const int32_t token : tokens) {
      if (token < 0 || token >= vocabulary_size) {
        fail<ArgumentError>("{} holds token {}, but the model's tokens are 0 to {}", option, token,
                            vocabulary_size - 1);
      }
    }
  };
  check("eos_token_id", options.end_tokens);
  check("suppress_tokens", options.suppress_tokens);
  check("begin_suppress_tokens", options.begin_suppress_tokens);
  for (const auto& word : options.bad_words) check("bad_words_ids", word);
  if (options.forced_first_token) check("forced_bos_token_id", {&*options.forced_first_token, 1});
  if (options.forced_last_token) check("forced_eos_token_id", {&*options.forced_last_token, 1});
  if (const auto& rules = options.timestamps) {
    check("the timestamp rules", std::vector{rules->first_timestamp, rules->no_timestamps});
    require(!options.end_tokens.empty() && rules->max_initial >= 0, "max_initial_timestamp_index",
            rules->max_initial, "0 or more, in a model with an end token");
  }
}

}  // namespace

void check_options(const SearchOptions& options, int64_t vocabulary_size) {
  const auto [temperature, top_k, top_p] = options.sampling;
  require(options.beam_size >= 1 && options.beam_size <= max_beam_size, "beam_size",
          options.beam_size, fmt::format("between 1 and {}", max_beam_size));
  require(std::isfinite(temperature) && temperature >= 0, "temperature", temperature, "0 or more");
  require(temperature == 0 || options.beam_size == 1, "beam_size", options.beam_size,
          "1 when sampling at a temperature above 0");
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
  check_tokens(options, vocabulary_size);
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
  set(options.no_repeat_ngram_size, chosen.no_repeat_ngram_size);
  set(options.early_stopping, chosen.early_stopping);
  set(options.suppress_tokens, chosen.suppress_tokens);
  check_options(options, vocabulary_size);
  return options;
}

}  // namespace treadle
