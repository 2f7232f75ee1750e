#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/rotary_config.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  return {.task = Task::generate,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads"),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = rotary_context(config, 2048)};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{.prefix = "layers",
                         .self_attention = {.norm = "input_layernorm",
                                            .query = "attention.query_key_value",
                                            .output = "attention.dense"},
                         .feed_forward = {.norm = "post_attention_layernorm",
                                          .expand = "mlp.dense_h_to_4h",
                                          .contract = "mlp.dense_4h_to_h"}};
  const bool parallel = config["use_parallel_residual"].value_or(true);
  const LayerConfig layers{.count = spec.decoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "intermediate_size"),
                           .attention = heads_in(config, "num_attention_heads", spec.width),
                           .activation = activation_in(config, "hidden_act", "gelu"),
                           .epsilon = config["layer_norm_eps"].value_or(1e-5F),
                           .block = parallel ? Block::parallel : Block::pre_norm,
                           .needs_biases = config["attention_bias"].value_or(true),
                           .fused = {spec.heads}};
  const RotaryDefaults rotary{layers.attention.head_size,
                              positive_in(config["rotary_emb_base"], 10000),
                              config["rotary_pct"].value_or(0.25)};

  model.decoder = {.rotaries = {rotary_in(config, rotary, model.device)},
                   .layers = load_layers(weights, names, layers),
                   .final_norm = load_norm(weights, "final_layer_norm", layers)};
  load_vocabulary(weights, {{"embed_in"}, weights.has("lm_head.weight") ? "lm_head" : "embed_out"},
                  config["tie_word_embeddings"].value_or(false), model);
}

}  // namespace

const Family gpt_neox_family{"gpt_neox.", describe, load};

}  // namespace treadle
