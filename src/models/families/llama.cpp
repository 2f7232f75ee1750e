// Llama, and Mistral, which adds a sliding window.

#include "models/families/llama_layers.h"

namespace treadle {
namespace {

constexpr LlamaDefaults mistral_defaults{.context = 131072, .key_heads = 8};

ModelSpec describe_llama(const Json& config) {
  return describe_like_llama(config, {});
}

void load_llama(const Json& config, const Weights& weights, Model& model) {
  load_like_llama(config, weights, llama_names(), llama_layers(config, {}), model);
}

ModelSpec describe_mistral(const Json& config) {
  return describe_like_llama(config, mistral_defaults);
}

void load_mistral(const Json& config, const Weights& weights, Model& model) {
  load_like_llama(config, weights, llama_names(), llama_layers(config, mistral_defaults), model);
  set_windows(config, window_in(config, 4096), 0, model.decoder);
}

}  // namespace

const Family llama_family{"model.", describe_llama, load_llama};
const Family mistral_family{"model.", describe_mistral, load_mistral};

}  // namespace treadle
