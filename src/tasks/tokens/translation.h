#pragma once

#include "tasks/tokens/searching.h"

namespace treadle::tokens {

// `prefixes` has one for each source, or none. In a model with several factors, a source token is
// theirs joined by "￨".
std::vector<Hypotheses> translate(TokenModel& model, std::span<const Tokens> sources,
                                  std::span<const Tokens> prefixes, const Options& options,
                                  const Monitor& monitor);

// Scores each target's tokens and the end token.
std::vector<TokenScores> score_pairs(TokenModel& model, std::span<const Tokens> sources,
                                     std::span<const Tokens> targets, const Options& options,
                                     const Monitor& monitor);

}  // namespace treadle::tokens
