#include "models/families/gemma_layers.h"

#include <cmath>

#include "models/config.h"
#include "models/rotary_config.h"

namespace treadle {
namespace {

// Gemma 3's published configs leave most of these out.
LlamaDefaults defaults_of(int version) {
  return {.context = version == 2 ? 8192 : 131072,
          .head_size = 256,
          .key_heads = 4,
          .heads = 8,
          .vocabulary_size = version == 2 ? 256000 : 262208};
}

// None if it is null, and `fallback` if it is left out.
float cap_in(const Json& config, std::string_view key, float fallback) {
  if (config[key].is_null()) return config.contains(key) ? 0 : fallback;
  return positive_in(config[key]);
}

}  // namespace

Json text_config(const Json& config) {
  return config["text_config"].is_null() ? config : config["text_config"];
}

ModelSpec describe_like_gemma(const Json& config, int version) {
  if (version > 2) require_setting(config, "attn_logit_softcapping", "null");
  // Gemma 4 may look both ways among an image's tokens alone.
  if (config["use_bidirectional_attention"].dump() != "\"vision\"") {
    require_setting(config, "use_bidirectional_attention", "false");
  }
  return describe_like_llama(config, defaults_of(version));
}

LayerNames gemma_names(int version) {
  LayerNames names = llama_names();
  names.self_attention.output_norm = "post_attention_layernorm";
  names.feed_forward.norm = "pre_feedforward_layernorm";
  names.feed_forward.output_norm = "post_feedforward_layernorm";
  if (version > 2) {
    names.self_attention.query_norm = "self_attn.q_norm";
    names.self_attention.key_norm = "self_attn.k_norm";
  }
  return names;
}

LayerConfig gemma_layers(const Json& config, int version) {
  LayerConfig layers = llama_layers(config, defaults_of(version));
  layers.attention.scale = 1 / std::sqrt(positive_in(config["query_pre_attn_scalar"], 256));
  layers.attention.score_cap = cap_in(config, "attn_logit_softcapping", version == 2 ? 50 : 0);
  layers.activation = activation_in(config, "hidden_activation", "gelu_pytorch_tanh");
  layers.norm_weights = NormWeights::gain_less_one;
  layers.block = Block::sandwich;
  return layers;
}

RotarySettings gemma_rotary(const Json& config, bool sliding, int64_t head_size) {
  const Json by_type = config["rope_parameters"][sliding ? "sliding_attention" : "full_attention"];
  const Json older = sliding ? Json() : config["rope_scaling"];
  const float base = sliding ? positive_in(config["rope_local_base_freq"], 1e4F)
                             : positive_in(config["rope_theta"], 1e6F);
  const RotaryDefaults defaults{head_size, positive_in(by_type["rope_theta"], base)};
  return rotary_settings(config, older.is_null() ? by_type : older, defaults);
}

Transformer load_like_gemma(const Json& config, const Weights& weights, const GemmaStack& stack,
                            Device device) {
  const LayerConfig& layers = stack.layers;
  const int64_t head_size = layers.attention.head_size;
  const auto rotary = [&](bool sliding) {
    return make_rotary(gemma_rotary(config, sliding, head_size), device, config.origin());
  };
  Transformer result{.token_scale = std::sqrt(static_cast<float>(layers.width)),
                     .rotaries = stack.version == 2
                                     ? std::vector{rotary_in(config, {head_size}, device)}
                                     : std::vector{rotary(false), rotary(true)},
                     .layers = load_layers(weights, stack.names, layers),
                     .final_norm = load_norm(weights, stack.final_norm, layers)};
  const int64_t period = stack.version == 2 ? 2 : size_in(config, "sliding_window_pattern", 6);
  for (int64_t index = 0; index < layers.count; ++index) {
    if (!is_sliding(config, index, (index + 1) % period != 0)) continue;
    SelfAttention& attention = result.layers[index].self_attention;
    attention.window = stack.window;
    attention.rotary = result.rotaries.size() - 1;
  }
  return result;
}

float logit_cap(const Json& config, int version) {
  return cap_in(config, "final_logit_softcapping", version == 2 ? 30 : 0);
}

}  // namespace treadle
