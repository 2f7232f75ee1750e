#pragma once

#include "formats/json.h"
#include "models/model.h"
#include "models/weights.h"

namespace treadle {

// Both throw UnsupportedError, which lists the families, for an architecture that isn't one.
ModelSpec describe_model(const Json& config);
Model load_model(Checkpoint checkpoint, const Json& config, const LoadOptions& options);

}  // namespace treadle
