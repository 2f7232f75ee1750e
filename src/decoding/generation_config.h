#pragma once

#include <filesystem>
#include <optional>

#include "decoding/search_options.h"
#include "formats/json.h"
#include "models/model.h"

namespace treadle {

struct GenerationConfig {
  Json json;  // generation_config.json, or else config.json
  SearchOptions defaults;
  // What an encoder-decoder's output starts from, and what stands in for an empty prompt.
  std::optional<int32_t> start_token;
};

// Warns about decoding keys that Treadle doesn't honour.
GenerationConfig read_generation_config(const std::filesystem::path& folder, const Json& config,
                                        const ModelSpec& spec);

}  // namespace treadle
