#pragma once

#include <string>

#include "tasks/runtime.h"
#include "treadle/translator.h"

namespace treadle {

// What goes before each text to tell the model its task: the prompt, T5's "translate English to
// German: ", or a multilingual Marian's ">>deu<< ".
std::string task_prefix(const Runtime& runtime, const TranslationOptions& options);

}  // namespace treadle
