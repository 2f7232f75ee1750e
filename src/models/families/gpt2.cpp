// GPT-2, and GPTBigCode, whose heads may share one key and one value.

#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  require_setting(config, "add_cross_attention", "false");
  return {.task = Task::generate,
          .width = size_in(config, "n_embd"),
          .heads = size_in(config, "n_head"),
          .decoder_layers = size_in(config, "n_layer"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "n_positions", 1024)};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const bool is_bigcode = spec.family == "gpt_bigcode";
  const LayerNames names{
      .prefix = "h",
      .self_attention = {.norm = "ln_1", .query = "attn.c_attn", .output = "attn.c_proj"},
      .feed_forward = {.norm = "ln_2", .expand = "mlp.c_fc", .contract = "mlp.c_proj"},
      .transposed = !is_bigcode};
  LayerConfig layers{.count = spec.decoder_layers,
                     .width = spec.width,
                     .inner_width = size_in(config, "n_inner", 4 * spec.width),
                     .attention = heads_in(config, "n_head", spec.width),
                     .activation = activation_in(config, "activation_function", "gelu_new"),
                     .epsilon = config["layer_norm_epsilon"].value_or(1e-5F)};
  if (!config["scale_attn_weights"].value_or(true)) layers.attention.scale = 1;
  if (is_bigcode) {
    if (config["multi_query"].value_or(true)) layers.attention.key_heads = 1;
    layers.fused.blocks = layers.attention.key_heads;
  }

  model.decoder = {.position_table = weights.floats("wpe.weight", {spec.max_positions, spec.width}),
                   .layers = load_layers(weights, names, layers),
                   .final_norm = weights.norm("ln_f", spec.width, layers.norm, layers.epsilon)};
  if (!is_bigcode && config["scale_attn_by_inverse_layer_idx"].value_or(false)) {
    for (TransformerLayer& layer : model.decoder.layers) {
      layer.self_attention.shape.scale /= static_cast<float>(layer.self_attention.layer + 1);
    }
  }
  load_vocabulary(weights, {{"wte"}}, config["tie_word_embeddings"].value_or(true), model);
}

}  // namespace

const Family gpt2_family{"transformer.", describe, load};

}  // namespace treadle
