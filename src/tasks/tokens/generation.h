#pragma once

#include "tasks/tokens/searching.h"

namespace treadle::tokens {

std::vector<Hypotheses> generate(TokenModel& model, std::span<const Tokens> prompts,
                                 const Options& options, const Monitor& monitor);

// Scores each token of a sequence but the first.
std::vector<TokenScores> score(TokenModel& model, std::span<const Tokens> sequences,
                               const Options& options, const Monitor& monitor);

// The logits after each token, or their log-softmax: [sequences, width, vocabulary], padded with
// zeros. No sequence may be longer than `width`.
Tensor forward(TokenModel& model, std::span<const Sequence> sequences, int64_t width,
               bool normalize, const Monitor& monitor);

}  // namespace treadle::tokens
