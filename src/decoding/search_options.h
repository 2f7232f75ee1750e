#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/token_rules.h"
#include "treadle/options.h"

namespace treadle {

inline constexpr int max_beam_size = 256;

// Whisper's rules: the output starts with a timestamp, and they come in pairs and never go back.
// The tokens below the first end token are text.
struct TimestampRules {
  int32_t first_timestamp = 0;  // every token from this one on is a timestamp
  int32_t no_timestamps = 0;    // the token that switches them off, which is banned
  int32_t max_initial = 50;     // the latest first timestamp, counted from `first_timestamp`
  // Where in the prompt the timed tokens begin, if it holds some already.
  std::optional<int64_t> timed_from;
};

// Everything that steers one request's search, with the meanings that Transformers gives them.
struct SearchOptions {
  int beam_size = 1;  // 1 when sampling
  Sampling sampling;
  std::optional<uint64_t> seed;

  // The limits on new tokens win over those on the length, which counts the prompt.
  std::optional<int64_t> max_new_tokens;
  std::optional<int64_t> min_new_tokens;
  std::optional<int64_t> max_length;
  int64_t min_length = 0;

  float length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::heuristic;
  bool renormalize = false;

  float repetition_penalty = 1;
  float frequency_penalty = 0;
  int no_repeat_ngram_size = 0;
  std::vector<int32_t> end_tokens;
  std::vector<int32_t> suppress_tokens;
  std::vector<int32_t> begin_suppress_tokens;
  std::vector<std::vector<int32_t>> bad_words;
  std::optional<int32_t> forced_first_token;  // after a prompt of one token
  std::optional<int32_t> forced_last_token;   // at the length limit
  std::optional<TimestampRules> timestamps;
};

// Throws an ArgumentError that names the option.
void check_options(const SearchOptions& options, int64_t vocabulary_size);

// A model's defaults under the options that the user set. Checks the result.
SearchOptions with_overrides(SearchOptions defaults, const DecodingOptions& chosen,
                             int64_t vocabulary_size);

}  // namespace treadle
