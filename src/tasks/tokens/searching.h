#pragma once

// From CTranslate2's options to requests, and from their outcomes to its results.

#include <functional>

#include "tasks/tokens/token_model.h"

namespace treadle::tokens {

// They have the names and the meanings that CTranslate2 gives them, and a translator's defaults.
struct Options {
  int beam_size = 2;
  float patience = 1;
  int num_hypotheses = 1;
  float length_penalty = 1;
  float repetition_penalty = 1;
  int no_repeat_ngram_size = 0;
  int max_length = 256;
  int min_length = 1;
  int sampling_topk = 1;
  float sampling_topp = 1;
  float sampling_temperature = 1;
  std::optional<uint64_t> seed;

  bool disable_unk = false;
  std::vector<Tokens> suppress_sequences;
  std::optional<Sequence> end_token;  // any of these ends the output; unset, the vocabulary's does
  bool return_end_token = false;
  bool return_scores = false;
  bool return_logits_vocab = false;
  bool return_alternatives = false;
  float min_alternative_expansion_prob = 0;
  // Called on the caller's thread. An event's text is its token.
  std::function<bool(const TokenEvent&)> callback;

  // For scoring, and a translator's source.
  int max_input_length = 1024;  // 0 is no limit
  int offset = 0;

  // For a translator.
  float coverage_penalty = 0;
  float prefix_bias_beta = 0;
  bool use_vmap = false;
  bool return_attention = false;
  bool replace_unknowns = false;

  // For a generator.
  Tokens static_prompt;
  bool cache_static_prompt = true;
  bool include_prompt_in_result = true;

  // For Whisper.
  bool return_no_speech_prob = false;
  int max_initial_timestamp_index = 50;
  bool suppress_blank = true;
  Ids suppress_tokens;  // -1 stands for the model's list

  bool warns = true;  // of an input that is cut, and an output that runs out of positions
  // In a file, the lines that earlier calls took. Seeds and messages count on from there.
  size_t inputs_before = 0;

  size_t number_of(size_t index) const { return inputs_before + index + 1; }
};

// Each list has an entry for each hypothesis, best first, or none if it wasn't asked for.
struct Hypotheses {
  std::vector<Ids> ids;
  std::vector<Tokens> tokens;
  std::vector<float> scores;
  std::vector<std::vector<std::vector<float>>> attention;  // [token][source token]
  std::vector<Tensor> logits;                              // [steps, vocabulary]
  float no_speech_prob = 0;
};

struct TokenScores {
  Tokens tokens;
  std::vector<float> log_probs;
};

// Throws an ArgumentError that names the option.
SearchOptions search_options(const TokenModel& model, const Options& options);

// For the input at `index` among a call's, with no tokens yet. `options` must outlive it.
Request request_for(const TokenModel& model, const Options& options, SearchOptions search,
                    size_t index);
// The attention has a row for each token, and a column for each position that the encoder read.
Hypotheses hypotheses_of(const TokenModel& model, const Options& options,
                         const SearchOptions& search, const Outcome& outcome);
// Warns if the model's last position ended the output, and not a limit that the caller set.
void report_ending(const TokenModel& model, const Options& options, const Outcome& outcome,
                   size_t index);

// Keeps at most `limit` tokens, unless that is 0. An end token in the last or the last but one
// place stays there, with what follows it. Returns whether it cut anything.
bool truncate(Ids& ids, int64_t limit, int32_t end_id);
void report_truncation(const Options& options, std::string_view what, size_t index);

// Scores the tokens of `ids` after the first and `offset` more.
Request scoring_request(Ids ids, int offset);

}  // namespace treadle::tokens
