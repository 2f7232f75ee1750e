#pragma once

#include "formats/json.h"
#include "models/model.h"
#include "models/weights.h"

namespace treadle {

// Both throw UnsupportedError, which lists the families, for an architecture that isn't one.
ModelSpec describe_model(const Json& config);
Model load_model(Checkpoint checkpoint, const Json& config, const LoadOptions& options);

// The two ends of loading a model from any format: one with no weights yet, and then the layout of
// its cache, once it has its layers.
Model start_model(ModelSpec spec, Device device);
void finish_model(Model& model, WeightType type);

}  // namespace treadle
