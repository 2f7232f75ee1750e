#pragma once

#include <span>
#include <vector>

#include "core/token_rules.h"
#include "treadle/tensor.h"

namespace treadle {

// One choice for each row of `logits`, by that row's rules. The logits are edited in place.
std::vector<TokenChoice> choose_tokens(const Tensor& logits, std::span<const TokenRules> rules);

}  // namespace treadle
