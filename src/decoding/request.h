#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "decoding/search_options.h"
#include "models/model.h"
#include "treadle/result.h"

namespace treadle {

struct Request {
  // An encoder-decoder needs one of these: tokens to encode, or an encoder's output.
  std::vector<int32_t> source;
  std::optional<Memory> memory;

  std::vector<int32_t> prompt;  // not empty
  // With `max_new_tokens` 0, the request only reads its prompt.
  SearchOptions search;
  // Whether a hypothesis ends with these new tokens. It may be called on any thread, and must not
  // throw.
  std::function<bool(std::span<const int32_t> generated)> stops;

  // Asks for the log-probabilities of the prompt's tokens from this index on, which is at least 1.
  std::optional<int64_t> score_from;
  // Asks for the logits that follow the prompt's tokens at these indices, in ascending order.
  std::vector<int64_t> logits_at;
};

struct Outcome {
  std::vector<int32_t> tokens;  // the new ones, without the end token
  float score = 0;              // as in Result
  // The sum over the new tokens and the end token, each normalized after the rules' edits.
  float log_prob = 0;
  FinishReason finish_reason = FinishReason::stop;

  std::vector<float> prompt_log_probs;
  Tensor logits;  // [logits_at, vocabulary], on the CPU
};

}  // namespace treadle
