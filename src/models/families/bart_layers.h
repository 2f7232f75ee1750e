#pragma once

// The config keys and weight names that BART, Marian and Whisper share.

#include <string>

#include "models/family.h"

namespace treadle {

// All but the task and the positions.
ModelSpec describe_like_bart(const Json& config);

// The layers of `side`, which is "encoder" or "decoder", and the scale of its token embeddings.
Transformer load_like_bart(const Json& config, const Weights& weights, const std::string& side,
                           bool norm_first);

// The token tables, which may be one, and the output layer of a model from text to text.
void load_bart_vocabulary(const Json& config, const Weights& weights, Model& model);

}  // namespace treadle
