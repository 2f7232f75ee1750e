#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace treadle {

// How a model is loaded and run.
struct ModelOptions {
  std::string device = "auto";        // or cpu, cuda[:N], hip[:N]
  std::string compute_type = "auto";  // or float32, float16, bfloat16, int16, int8, int4
  int threads = 0;                    // 0 takes every core that the process may use
  // A LoRA adapter to merge into the weights: a folder, or a Hugging Face name.
  std::string adapter;
  // In place of the model's own, if any: a folder, a Hugging Face name or a SentencePiece file.
  std::string tokenizer;
  // The contents of a CTranslate2 model's files by their names, to read in place of a folder. The
  // model's name then serves only in messages.
  std::map<std::string, std::string> files;
  // For the requests' caches: see docs/scheduling.md. 0 is 4 GB, or half of a GPU's free memory.
  int64_t cache_bytes = 0;

  // The rest are for Generator only; see docs/scheduling.md.
  // LoRA adapters that a request may choose from, by names of your own. They aren't merged.
  std::map<std::string, std::string> adapters;
  // A smaller model with the same vocabulary, which guesses tokens ahead.
  std::string draft_model;
  // Share each layer out among the processes that `mpirun` started; see treadle/parallel.h.
  bool tensor_parallel = false;
};

// Whose conventions the search follows: see docs/decoding.md.
enum class SearchPolicy { transformers, ctranslate2 };

// When beam search ends, as Transformers defines it.
enum class EarlyStopping {
  heuristic,  // when no running beam is likely to beat the finished ones (its `False`)
  eager,      // as soon as `beam_size` hypotheses are finished (its `True`)
  never,      // when no running beam can beat the finished ones (its `"never"`)
};

struct TokenLogProb {
  int32_t token_id = 0;
  float log_prob = 0;
};

// A token as it is generated. The views last until the callback returns.
struct TokenEvent {
  size_t input = 0;    // its place among the call's inputs
  int hypothesis = 0;  // which of an input's samples or alternatives, before they are ranked
  int64_t step = 0;    // the token's place in the output
  int32_t token_id = 0;
  float log_prob = 0;
  bool is_last = false;           // an end token is reported too
  std::string_view text;          // what it adds, in whole UTF-8 characters
  std::span<const float> logits;  // under `return_logits`
  std::span<const TokenLogProb> top_log_probs;
};

// An option that is left unset takes its value from the model's generation config.
struct DecodingOptions {
  std::optional<int> beam_size;
  std::optional<int> max_new_tokens;
  std::optional<int> min_new_tokens;
  std::optional<float> temperature;  // 0 is greedy or beam search; above 0 samples
  std::optional<int> top_k;          // 0 keeps every token
  std::optional<float> top_p;
  std::optional<uint64_t> seed;  // unset draws a new one for each input
  std::optional<float> length_penalty;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::map<int32_t, float> logit_bias;  // added to these tokens' logits
  std::optional<int> no_repeat_ngram_size;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::vector<int32_t>> suppress_tokens;
  std::optional<std::vector<std::vector<int32_t>>> suppress_sequences;
  std::optional<SearchPolicy> policy;
  // Beam search ends once `beam_size` × this many hypotheses are finished.
  std::optional<float> patience;

  // The rest are for Translator and Generator only.
  std::vector<std::string> stop;  // the output ends just before the first of these
  std::optional<std::vector<int32_t>> end_tokens;
  std::vector<int32_t> allowed_tokens;  // if there are any, only these and the end tokens come out
  int num_hypotheses = 1;               // the best of a beam search, or independent samples
  // The hypotheses begin with the likeliest different tokens, and each is completed on its own.
  bool alternatives = false;
  float min_alternative_prob = 0;  // leaves out those that begin with a less likely token
  bool return_end_token = false;
  bool return_log_probs = false;
  bool return_logits = false;
  // Called on the caller's thread; needs `beam_size` 1. If it returns true, the hypothesis ends
  // with that token, as `cancelled`. An exception ends the call and passes to the caller.
  std::function<bool(const TokenEvent&)> on_token;

  // The rest are for Generator only. From `reuse_prefix` on, none changes the output.
  int top_log_probs = 0;      // how many of the likeliest tokens to return for each place, up to 20
  std::string static_prompt;  // text before every prompt, which the model reads once and remembers
  std::string adapter;        // one of ModelOptions::adapters
  // Skip what an earlier request with this option has read or written. By default only chats do.
  std::optional<bool> reuse_prefix;
  // Guess the next tokens from what followed the last few earlier in the text.
  bool prompt_lookup = false;
  int draft_tokens = 8;  // the most that a step guesses, by lookup or the draft model; up to 32
};

// Watches a long call. Both functions are optional, and are called on the caller's thread. An
// exception that they throw ends the call and passes to the caller.
struct Monitor {
  // Polled between steps. Once it returns true, unfinished results end as `cancelled`, and a call
  // whose results have no finish reason throws CancelledError.
  std::function<bool()> cancelled;
  // Counts inputs, seconds of audio, or the weights being loaded. `total` is 0 while it is unknown.
  std::function<void(double done, double total)> progress;
};

}  // namespace treadle
#pragma GCC visibility pop
