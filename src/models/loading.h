#pragma once

#include <filesystem>

#include "formats/json.h"
#include "models/model.h"

namespace treadle {

// Both throw UnsupportedError, which lists the families, for an architecture that isn't one.
ModelSpec describe_model(const Json& config);
Model load_model(const std::filesystem::path& folder, const Json& config, WeightType type);

}  // namespace treadle
