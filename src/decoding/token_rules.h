#pragma once

#include <span>

#include "core/token_rules.h"
#include "decoding/search_options.h"

namespace treadle {

// The lengths that frame a search. Each counts the prompt.
struct Lengths {
  int64_t output = 0;   // before the output
  int64_t prompt = 0;   // before the first token that is chosen: with any forced prefix
  int64_t seen = 0;     // before the tokens that the rules against repetition look at
  int64_t counted = 0;  // before those that the length and coverage penalties count
  int64_t least = 0;
  int64_t most = 0;
};

// The edits that the options make to the logits that follow `tokens`, which include the prompt.
TokenRules rules_after(std::span<const int32_t> tokens, const SearchOptions& options,
                       Lengths lengths, int32_t vocabulary_size);

// The token that the options force after `length` others, or -1.
int32_t forced_after(int64_t length, const SearchOptions& options, Lengths lengths);

// The tokens that aren't listed, or none if none are.
std::vector<TokenRange> ranges_without(std::vector<int32_t> tokens, int32_t vocabulary_size);

}  // namespace treadle
