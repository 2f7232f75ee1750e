#pragma once

// `translate` and `score` on lines of tokens, with ct2-translator's flags.

#include <span>

#include "arguments.h"

namespace treadle::cli {

struct TokenizedSettings;

struct TokenizedFlag {
  const char* name;
  const char* placeholder;  // null for a switch
  const char* description;
  void (*store)(TokenizedSettings& settings, const std::string& text);
};

// Those that `score` takes, and those that `translate` takes as well.
std::span<const TokenizedFlag> tokenized_common_flags();
std::span<const TokenizedFlag> tokenized_search_flags();

// Whether one of those flags is given, or the model is CTranslate2's and has no tokenizer.
bool is_tokenized(const Arguments& arguments);
// `task` is "translate" or "score", unless --task says otherwise.
ExitStatus run_tokenized(const Arguments& arguments, const std::string& task);

}  // namespace treadle::cli
