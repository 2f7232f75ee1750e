#pragma once

#include <span>

#include "core/token_rules.h"
#include "decoding/search_options.h"

namespace treadle {

// The lengths that frame a search. Each counts the prompt.
struct Lengths {
  int64_t prompt = 0;
  int64_t least = 0;
  int64_t most = 0;
};

// The edits that the options make to the logits that follow `tokens`, which include the prompt.
TokenRules rules_after(std::span<const int32_t> tokens, const SearchOptions& options,
                       Lengths lengths, int32_t vocabulary_size);

}  // namespace treadle
