#pragma once

#include <optional>
#include <string>

#include "models/ctranslate2/weight_reader.h"
#include "models/rotary.h"

namespace treadle::ctranslate2 {

struct StoredRotary {
  RotarySettings settings;
  bool pairs_neighbours = false;
};

// That of the attention under `scope`, if it has one.
std::optional<StoredRotary> read_rotary(WeightReader& reader, const std::string& scope,
                                        int64_t head_size);

}  // namespace treadle::ctranslate2
