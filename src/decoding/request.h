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
  // How many of the prompt's tokens, fewer than all, are a static prompt: the scheduler keeps their
  // cache for other requests that begin with the same. Only for a model with no encoder.
  int64_t static_length = 0;
  // The same for all that it reads and writes, and for as much of its prompt as was kept.
  bool reuses_prefix = false;
  // What the output begins with. It is forced, with a log-probability of 0, unless the search has a
  // `prefix_bias`. What passes the length limit is dropped.
  std::vector<int32_t> prefix;
  // With `max_new_tokens` 0, the request only reads its prompt.
  SearchOptions search;
  // Whether a hypothesis ends with these new tokens. It may be called on any thread, and must not
  // throw.
  std::function<bool(std::span<const int32_t> generated)> stops;
  // Hears of each token of the output, the prefix's and the end token too, but gets no text. It is
  // called by Ticket::deliver_tokens, and the request waits for that after each step. Returning
  // true ends that hypothesis there, as `cancelled`. It needs `beam_size` 1, and no `prefix_bias`.
  std::function<bool(const TokenEvent&)> on_token;
  bool waits_for_callback = true;  // if not, `on_token` may hear late, and can't end it exactly

  // These must outlive the scheduler's steps. The first runs in place of the scheduler's model, of
  // whose weights it is a variant.
  const Model* adapted = nullptr;
  const Model* draft_model = nullptr;
  bool prompt_lookup = false;
  int draft_tokens = 0;  // the most for a step
  // Someone waits for each token, so others' prompts are read in smaller chunks beside it.
  bool streams = false;

  // Asks for the log-probabilities of the prompt's tokens from this index on, which is at least 1.
  std::optional<int64_t> score_from;
  // Asks for the logits that follow the prompt's tokens at these indices, in ascending order.
  std::vector<int64_t> logits_at;
};

// The best hypothesis, and what was asked of the prompt.
struct Outcome {
  std::vector<int32_t> tokens;  // the prefix and the new ones; the end token only on request
  float score = 0;              // as in Result
  // The sum over the new tokens and the end token, each normalized after the rules' edits.
  float log_prob = 0;
  FinishReason finish_reason = FinishReason::stop;

  // On request, with a row for each token and for the end token. Tensors are on the CPU.
  std::vector<float> token_log_probs;
  std::vector<std::vector<TokenLogProb>> top_log_probs;
  Tensor token_logits;  // [rows, vocabulary], after the rules' edits: a ban is -infinity
  Tensor attention;     // [rows, source positions]

  // The next best, up to `num_hypotheses` in all: fewer only if the search can't make so many.
  // Alternatives are in the order of their first tokens' probabilities.
  std::vector<Outcome> others;

  Usage usage;
  std::vector<float> prompt_log_probs;
  Tensor logits;  // [logits_at, vocabulary], on the CPU
};

}  // namespace treadle
