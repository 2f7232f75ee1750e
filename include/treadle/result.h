#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/options.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

enum class FinishReason { stop, length, cancelled };

std::string_view name_of(FinishReason reason);

// What a Generator did for one prompt. A Translator counts only the preemptions.
struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;  // of those, that it didn't have to read
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // of those
  int64_t preemptions = 0;      // how often it gave up its cache to others
};

// The output for one input.
struct Result {
  std::string text;
  // The generated tokens and any target prefix: without the prompt or the decoder's start token,
  // and without the end token unless it was asked for.
  std::vector<int32_t> token_ids;
  // The sum of the log-probabilities of the tokens and the end token. Beam search divides it by
  // their count to the power of the length penalty. A text in parts has the sum of their scores.
  float score = 0;
  FinishReason finish_reason = FinishReason::stop;

  // Each of these is there if it was asked for, with a row for each token and for the end token.
  std::vector<float> log_probs;
  std::vector<std::vector<TokenLogProb>> top_log_probs;  // best first
  Tensor logits;                    // float32, [rows, vocabulary], after penalties and bans
  Tensor attention;                 // float32, [rows, source_ids]
  std::vector<int32_t> source_ids;  // with `attention`

  std::vector<Result> others;  // the further hypotheses, best first
  Usage usage;
};

// How likely a model finds a text.
struct Score {
  std::vector<int32_t> token_ids;  // the tokens that were scored
  std::vector<float> log_probs;    // one for each of them
};

}  // namespace treadle
#pragma GCC visibility pop
