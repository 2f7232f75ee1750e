#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tasks/runtime.h"
#include "treadle/translator.h"

namespace treadle {

// What goes before each text to tell the model its task: the prompt, T5's "translate English to
// German: ", or a multilingual Marian's ">>deu<< ".
std::string task_prefix(const Runtime& runtime, const TranslationOptions& options);

// The ">>xx<<" that a text starts with, or nothing.
std::string_view marian_tag(std::string_view text);
// The "xx" of each such token in a vocabulary.
std::vector<std::string> marian_targets(const Tokenizer& tokenizer);

}  // namespace treadle
