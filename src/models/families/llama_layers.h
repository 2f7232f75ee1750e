#pragma once

// The config keys and weight names that Llama shares with Mistral, Qwen, Phi and Gemma.

#include <optional>
#include <string>

#include "models/family.h"
#include "models/layer_loader.h"

namespace treadle {

// What a family's config may leave out.
struct LlamaDefaults {
  int64_t context = 2048;
  float epsilon = 1e-6F;
  std::optional<int64_t> head_size;
  std::optional<int64_t> key_heads;
  std::optional<int64_t> heads;
  std::optional<int64_t> vocabulary_size;
};

ModelSpec describe_like_llama(const Json& config, const LlamaDefaults& defaults);
LayerNames llama_names();
LayerConfig llama_layers(const Json& config, const LlamaDefaults& defaults);

// The whole model. `fraction` is the part of a head that turns, in a family that lets configs
// choose.
void load_like_llama(const Json& config, const Weights& weights, const LayerNames& names,
                     const LayerConfig& layers, Model& model, std::optional<double> fraction = {});

// A decoder's "sliding_window", which is none if it is null, and `fallback` if it is left out.
AttentionWindow window_in(const Json& config, std::optional<int64_t> fallback);
// Whether "layer_types" gives this layer a window. Without that list, it is `usually`.
bool is_sliding(const Json& config, int64_t layer, bool usually);
// Gives a window to the layers that have one, which are usually those from `first` on.
void set_windows(const Json& config, AttentionWindow window, int64_t first, Transformer& stack);

}  // namespace treadle
