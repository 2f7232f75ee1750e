#pragma once

// What lets the tasks that take text or audio run a CTranslate2 model.

#include <filesystem>
#include <string>
#include <string_view>

#include "decoding/generation_config.h"
#include "formats/ctranslate2/files.h"
#include "tasks/found_model.h"
#include "treadle/info.h"
#include "treadle/tokenizer.h"

namespace treadle {

// `folder` is empty for files in memory.
FoundModel describe_stored(const ctranslate2::Files& files, const std::filesystem::path& folder);

GenerationConfig stored_generation_config(const FoundModel& found);

// The tokenizer that `chosen` names, or else the model's own. Sets the model's folder to the
// tokenizer's, and its family to the one whose prompts it takes, if any.
Tokenizer fit_stored_tokenizer(FoundModel& found, const std::string& name,
                               const std::string& chosen);

// Sets the parameters, the bytes and the dtypes.
void count_stored_weights(const ctranslate2::StoredModel& stored, ModelInfo& info);

// Throws an UnsupportedError: "<name> is a CTranslate2 model, which can't <action>".
[[noreturn]] void refuse_stored(const std::string& name, std::string_view action);

}  // namespace treadle
