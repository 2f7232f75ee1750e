// Phi 1 and 2, with parallel blocks, and Phi-3 and 4, which are Llamas with fused matrices.

#include "models/config.h"
#include "models/families/llama_layers.h"
#include "models/rotary_config.h"

namespace treadle {
namespace {

constexpr LlamaDefaults phi3_defaults{.context = 4096, .epsilon = 1e-5F};

ModelSpec describe_phi(const Json& config) {
  return describe_like_llama(config, {});
}

void load_phi(const Json& config, const Weights& weights, Model& model) {
  LayerNames names = llama_names();
  names.self_attention.output = "self_attn.dense";
  names.feed_forward = {.expand = "mlp.fc1", .contract = "mlp.fc2"};
  if (config["qk_layernorm"].value_or(false)) {
    names.self_attention.query_norm = "self_attn.q_layernorm";
    names.self_attention.key_norm = "self_attn.k_layernorm";
  }
  LayerConfig layers = llama_layers(config, {});
  layers.activation = activation_in(config, "hidden_act", "gelu_new");
  layers.norm = NormKind::layer;
  layers.epsilon = config["layer_norm_eps"].value_or(1e-5F);
  layers.block = Block::parallel_one_norm;
  layers.needs_biases = true;

  const RotaryDefaults rotary{.head_size = layers.attention.head_size, .fraction = 0.5};
  model.decoder = {.rotaries = {rotary_in(config, rotary, model.device)},
                   .layers = load_layers(weights, names, layers),
                   .final_norm = load_norm(weights, "final_layernorm", layers)};
  load_vocabulary(weights, {{"embed_tokens"}}, config["tie_word_embeddings"].value_or(false),
                  model);
}

ModelSpec describe_phi3(const Json& config) {
  return describe_like_llama(config, phi3_defaults);
}

void load_phi3(const Json& config, const Weights& weights, Model& model) {
  LayerNames names = llama_names();
  names.self_attention = {
      .norm = "input_layernorm", .query = "self_attn.qkv_proj", .output = "self_attn.o_proj"};
  names.feed_forward.gate = names.feed_forward.expand = "mlp.gate_up_proj";
  load_like_llama(config, weights, names, llama_layers(config, phi3_defaults), model,
                  /*fraction=*/1);
  set_windows(config, window_in(config, std::nullopt), 0, model.decoder);
}

}  // namespace

const Family phi_family{"model.", describe_phi, load_phi};
const Family phi3_family{"model.", describe_phi3, load_phi3};

}  // namespace treadle
