#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/positions.h"
#include "models/rotary_config.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  return {.task = Task::generate,
          .width = size_in(config, key_in(config, "n_embed", "hidden_size")),
          .heads = size_in(config, "num_attention_heads"),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = rotary_context(config, 2048),
          .relative_positions = config["alibi"].value_or(false)};
}

Block block_of(const Json& config, bool grouped) {
  if (grouped) require_setting(config, "parallel_attn", "true");
  if (!config["parallel_attn"].value_or(true)) return Block::pre_norm;
  const int64_t norms = size_in(config, "num_ln_in_parallel_attn", grouped ? 2 : 1);
  return norms == 2 ? Block::parallel : Block::parallel_one_norm;
}

LayerNames names_of(Block block) {
  LayerNames names{
      .prefix = "h",
      .self_attention = {.norm = block == Block::parallel ? "ln_attn" : "input_layernorm",
                         .query = "self_attention.query_key_value",
                         .output = "self_attention.dense"},
      .feed_forward = {.expand = "mlp.dense_h_to_4h", .contract = "mlp.dense_4h_to_h"}};
  if (block == Block::parallel) names.feed_forward.norm = "ln_mlp";
  if (block == Block::pre_norm) names.feed_forward.norm = "post_attention_layernorm";
  return names;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const bool grouped = config["new_decoder_architecture"].value_or(false);
  AttentionShape shape = heads_in(config, "num_attention_heads", spec.width);
  if (grouped) {
    shape.key_heads = key_heads_in(config, "num_kv_heads", spec.heads);
  } else if (config["multi_query"].value_or(true)) {
    shape.key_heads = 1;
  }
  const LayerConfig layers{.count = spec.decoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "ffn_hidden_size", 4 * spec.width),
                           .attention = shape,
                           .activation = activation_in(config, "activation", "gelu"),
                           .epsilon = config["layer_norm_epsilon"].value_or(1e-5F),
                           .block = block_of(config, grouped),
                           .needs_biases = config["bias"].value_or(false),
                           .fused = {shape.key_heads}};

  model.decoder = {.layers = load_layers(weights, names_of(layers.block), layers),
                   .final_norm = load_norm(weights, "ln_f", layers)};
  if (config["alibi"].value_or(false)) {
    model.decoder.slopes = weights.place(alibi_slopes(spec.heads, shape.scale));
  } else {
    model.decoder.rotaries = {rotary_in(config, {shape.head_size}, model.device)};
  }
  load_vocabulary(weights, {{"word_embeddings"}}, config["tie_word_embeddings"].value_or(true),
                  model);
}

}  // namespace

const Family falcon_family{"transformer.", describe, load};

}  // namespace treadle
