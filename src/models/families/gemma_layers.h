#pragma once

// What Gemma 2 to 4 and T5Gemma share. A `version` is 2 or 3: Gemma 3 has norms for its heads in
// place of a cap on their scores, and a rotary table of their own for the layers with a window.

#include <string>

#include "models/families/llama_layers.h"
#include "models/rotary.h"

namespace treadle {

// The part of a config that is about text, which is all of it in a model for text alone.
Json text_config(const Json& config);

ModelSpec describe_like_gemma(const Json& config, int version);
LayerNames gemma_names(int version);
LayerConfig gemma_layers(const Json& config, int version);

// Of the layers with a window, or of the others, from Gemma 3 on.
RotarySettings gemma_rotary(const Json& config, bool sliding, int64_t head_size);

struct GemmaStack {
  int version = 2;
  LayerNames names;
  LayerConfig layers;
  std::string final_norm = "norm";
  AttentionWindow window;
};

// All but the token table.
Transformer load_like_gemma(const Json& config, const Weights& weights, const GemmaStack& stack,
                            Device device);

// The cap on the logits, or 0.
float logit_cap(const Json& config, int version);

}  // namespace treadle
