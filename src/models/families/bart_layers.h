#pragma once

// The config keys and weight names that BART shares with Marian, Whisper and their like.

#include <string>

#include "models/family.h"

namespace treadle {

// All but the task and the positions.
ModelSpec describe_like_bart(const Json& config);

// What a family's config may leave out.
struct BartDefaults {
  std::string activation = "gelu";
  bool scaled = false;
};

// The layers of `side`, which is "encoder" or "decoder", and the scale of its token embeddings.
Transformer load_like_bart(const Json& config, const Weights& weights, const std::string& side,
                           Block block, const BartDefaults& defaults = {});

// The token tables, which may be one, and the output layer of a model from text to text.
void load_bart_vocabulary(const Json& config, const Weights& weights, Model& model);

}  // namespace treadle
