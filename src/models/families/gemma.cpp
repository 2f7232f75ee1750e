// Gemma 1 to 3. Of a model that also sees images, this is the part for text.

#include <cmath>

#include "models/config.h"
#include "models/families/gemma_layers.h"
#include "models/rotary_config.h"

namespace treadle {
namespace {

constexpr LlamaDefaults first_defaults{.context = 8192, .head_size = 256, .key_heads = 16};

ModelSpec describe_first(const Json& config) {
  require_setting(config, "use_bidirectional_attention", "false");
  return describe_like_llama(config, first_defaults);
}

void load_first(const Json& config, const Weights& weights, Model& model) {
  LayerConfig layers = llama_layers(config, first_defaults);
  layers.norm_weights = NormWeights::gain_less_one;
  // The published configs say "gelu", but the models were trained with its approximation.
  if (activation_in(config, "hidden_act", "gelu") == Activation::gelu) {
    layers.activation = Activation::gelu_tanh;
  }
  model.decoder = {.token_scale = std::sqrt(static_cast<float>(layers.width)),
                   .rotaries = {rotary_in(config, {layers.attention.head_size}, model.device)},
                   .layers = load_layers(weights, llama_names(), layers),
                   .final_norm = load_norm(weights, "norm", layers)};
  load_vocabulary(weights, {{"embed_tokens"}}, config["tie_word_embeddings"].value_or(true), model);
}

template <int Version>
ModelSpec describe(const Json& config) {
  return describe_like_gemma(text_config(config), Version);
}

template <int Version>
void load(const Json& config, const Weights& weights, Model& model) {
  const Json text = text_config(config);
  const GemmaStack stack{.version = Version,
                         .names = gemma_names(Version),
                         .layers = gemma_layers(text, Version),
                         .window = window_in(text, 4096)};
  model.decoder = load_like_gemma(text, weights, stack, model.device);
  const bool nested_head = weights.has("language_model.lm_head.weight");
  load_vocabulary(weights, {{"embed_tokens"}, nested_head ? "language_model.lm_head" : "lm_head"},
                  config["tie_word_embeddings"].value_or(true), model);
  model.head.cap = logit_cap(text, Version);
}

}  // namespace

const Family gemma_family{"model.", describe_first, load_first};
const Family gemma2_family{"model.", describe<2>, load<2>};
const Family gemma3_text_family{"model.", describe<3>, load<3>};
const Family gemma3_family{
    "model.language_model.", describe<3>, load<3>, {"language_model.model.", "language_model."}};

}  // namespace treadle
