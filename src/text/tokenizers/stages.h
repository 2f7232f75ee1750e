#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace treadle::tokenizers {

inline constexpr size_t max_stages = 64;

// The stages of one part of tokenizer.json, such as its normalizer. Each Sequence, which lists its
// members under `sequence_key`, is flattened. None for null.
std::vector<Json> list_stages(const Json& part, std::string_view sequence_key);

inline std::string type_of(const Json& stage) {
  return stage["type"].as<std::string>();
}

// Throws an UnsupportedError that names the stage's type.
[[noreturn]] void fail_on_stage(const Json& stage, std::string_view part_name);

}  // namespace treadle::tokenizers
