#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "treadle/views.h"

namespace treadle {
namespace {

constexpr int64_t unused_positions = 2;

ModelSpec describe(const Json& config) {
  return {.task = Task::generate,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads"),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "max_position_embeddings", 2048)};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{
      .prefix = "decoder.layers",
      .self_attention = {"self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj",
                         "self_attn.v_proj", "self_attn.out_proj"},
      .feed_forward = {.norm = "final_layer_norm", .expand = "fc1", .contract = "fc2"}};
  const bool norm_first = config["do_layer_norm_before"].value_or(true);
  const bool affine = config["layer_norm_elementwise_affine"].value_or(true);
  const LayerConfig layers{.count = spec.decoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "ffn_dim"),
                           .attention = heads_in(config, "num_attention_heads", spec.width),
                           .activation = activation_in(config, "activation_function", "relu"),
                           .norm_weights = affine ? NormWeights::usual : NormWeights::none,
                           .block = norm_first ? Block::pre_norm : Block::post_norm,
                           .needs_biases = config["enable_bias"].value_or(true)};
  const int64_t rows = spec.max_positions + unused_positions;

  Transformer& decoder = model.decoder;
  decoder.position_table =
      slice(weights.floats("decoder.embed_positions.weight", {rows, spec.width}), 0,
            unused_positions, rows);
  decoder.layers = load_layers(weights, names, layers);
  if (norm_first && !config["_remove_final_layer_norm"].value_or(false)) {
    decoder.final_norm = load_norm(weights, "decoder.final_layer_norm", layers);
  }
  const int64_t token_width = size_in(config, "word_embed_proj_dim", spec.width);
  if (token_width != spec.width) {
    const Weights::Stored how{.sensitive = true};
    decoder.project_in = weights.linear({{"decoder.project_in", spec.width}}, token_width, how);
    decoder.project_out = weights.linear({{"decoder.project_out", token_width}}, spec.width, how);
  }
  load_vocabulary(weights, {.table = {"decoder.embed_tokens"}, .width = token_width},
                  config["tie_word_embeddings"].value_or(true), model);
}

}  // namespace

const Family opt_family{"model.", describe, load};

}  // namespace treadle
