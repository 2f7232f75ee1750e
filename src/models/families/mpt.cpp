#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/positions.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  const Json attention = config["attn_config"];
  require_setting(attention, "attn_type", "\"multihead_attention\"");
  require_setting(attention, "alibi", "true");
  require_setting(attention, "prefix_lm", "false");
  require_setting(attention, "qk_ln", "false");
  require_setting(attention, "rope", "false");
  require_setting(config["ffn_config"], "ffn_type", "\"mptmlp\"");
  require_setting(config, "no_bias", "true");
  require_setting(config, "logit_scale", "null");
  if (config["norm_type"].dump() != "\"layernorm\"") {
    require_setting(config, "norm_type", "\"low_precision_layernorm\"");
  }
  return {.task = Task::generate,
          .width = size_in(config, "d_model"),
          .heads = size_in(config, "n_heads"),
          .decoder_layers = size_in(config, "n_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "max_seq_len", 2048),
          .relative_positions = true};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const Json attention = config["attn_config"];
  const LayerNames names{
      .prefix = "blocks",
      .self_attention = {.norm = "norm_1", .query = "attn.Wqkv", .output = "attn.out_proj"},
      .feed_forward = {.norm = "norm_2", .expand = "ffn.up_proj", .contract = "ffn.down_proj"}};
  LayerConfig layers{.count = spec.decoder_layers,
                     .width = spec.width,
                     .inner_width = size_in(config, "expansion_ratio", 4) * spec.width,
                     .attention = heads_in(config, "n_heads", spec.width),
                     .activation = Activation::gelu,
                     .epsilon = config["layer_norm_epsilon"].value_or(1e-5F),
                     .norm_weights = NormWeights::gain,
                     .needs_biases = false};
  layers.attention.scale = positive_in(attention["softmax_scale"], layers.attention.scale);
  const float max_bias = positive_in(attention["alibi_bias_max"], 8);

  model.decoder = {.slopes = weights.place(alibi_slopes(spec.heads, 1, max_bias)),
                   .layers = load_layers(weights, names, layers),
                   .final_norm = load_norm(weights, "norm_f", layers)};
  for (TransformerLayer& layer : model.decoder.layers) {
    layer.self_attention.limit = attention["clip_qkv"].value_or(0.0F);
  }
  load_vocabulary(weights, {{"wte"}}, config["tie_word_embeddings"].value_or(true), model);
}

}  // namespace

const Family mpt_family{"transformer.", describe, load};

}  // namespace treadle
