#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/token_rules.h"
#include "nn/step.h"
#include "treadle/options.h"

namespace treadle {

inline constexpr int max_beam_size = 256;
inline constexpr int max_hypotheses = 4096;  // that one request may run or keep

// Whisper's rules: the output starts with a timestamp, and they come in pairs and never go back.
// The tokens below the first end token are text.
struct TimestampRules {
  int32_t first_timestamp = 0;  // every token from this one on is a timestamp
  int32_t no_timestamps = 0;    // the token that switches them off, which is banned
  int32_t max_initial = 50;     // the latest first timestamp, counted from `first_timestamp`
  // Where in the prompt the timed tokens begin, if it holds some already.
  std::optional<int64_t> timed_from;
};

// Everything that steers one request's search, with the meanings that the policy's library gives
// them. Under CTranslate2's, the limits, the length penalty and the rules against repetition take a
// request's prefix for new tokens, and never see its prompt. Under Transformers', a forced prefix
// is more prompt.
struct SearchOptions {
  int beam_size = 1;  // only CTranslate2's policy samples with more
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
  float presence_penalty = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;
  int no_repeat_ngram_size = 0;
  std::vector<int32_t> end_tokens;
  std::vector<int32_t> suppress_tokens;
  std::vector<int32_t> begin_suppress_tokens;
  std::vector<std::vector<int32_t>> bad_words;
  std::optional<int32_t> forced_first_token;  // after a prompt of one token
  std::optional<int32_t> forced_last_token;   // at the length limit
  std::optional<TimestampRules> timestamps;
  std::vector<int32_t> allowed_tokens;  // in any order; if there are any, the rest are banned

  SearchPolicy policy = SearchPolicy::transformers;
  std::optional<float> patience;  // replaces `early_stopping`; 1 if unset in CTranslate2's policy
  float coverage_penalty = 0;
  bool end_token_in_length = true;  // for the length penalty
  // Above 0, the prefix isn't forced: its next token gets this share of the probability, for as
  // long as a hypothesis has followed it.
  float prefix_bias = 0;
  int num_hypotheses = 1;
  bool alternatives = false;  // they branch after the prefix
  float min_alternative_prob = 0;

  bool return_end_token = false;
  bool return_log_probs = false;
  bool return_logits = false;
  int top_log_probs = 0;
  bool return_attention = false;
  // The cross-attention heads whose mean is the attention. None stands for all of the last layer's.
  std::vector<HeadIndex> attention_heads;

  bool follows_ctranslate2() const { return policy == SearchPolicy::ctranslate2; }
  bool needs_attention() const { return return_attention || coverage_penalty != 0; }
  // Whether the host needs more of a step than its candidates.
  bool observes() const { return return_logits || top_log_probs > 0 || needs_attention(); }
  bool is_end(int32_t token) const;
  // Whether it is greedy search or plain sampling. CTranslate2 searches under a bias with any beam.
  bool keeps_one_candidate() const {
    return beam_size == 1 && (prefix_bias == 0 || !follows_ctranslate2());
  }
  // How many finished hypotheses use up the patience.
  int enough_hypotheses() const;
};

// Throws an ArgumentError that names `what` and the first token outside the vocabulary.
void check_token_ids(std::string_view what, std::span<const int32_t> tokens,
                     int64_t vocabulary_size);

// Throws an ArgumentError that names the option.
void check_options(const SearchOptions& options, int64_t vocabulary_size);

// Throws an ArgumentError that names the first of the options for text only that is set.
void refuse_text_options(const DecodingOptions& chosen);
// The same for those that only a generator takes. `task` names the one that doesn't.
void refuse_generator_options(const DecodingOptions& chosen, std::string_view task);

// A model's defaults under the options that the user set. Checks the result.
SearchOptions with_overrides(SearchOptions defaults, const DecodingOptions& chosen,
                             int64_t vocabulary_size);

}  // namespace treadle
