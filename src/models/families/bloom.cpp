#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/positions.h"

namespace treadle {
namespace {

std::string_view heads_key(const Json& config) {
  return key_in(config, "num_attention_heads", "n_head");
}

ModelSpec describe(const Json& config) {
  require_setting(config, "apply_residual_connection_post_layernorm", "false");
  return {.task = Task::generate,
          .width = size_in(config, key_in(config, "n_embed", "hidden_size")),
          .heads = size_in(config, heads_key(config)),
          .decoder_layers = size_in(config, key_in(config, "num_hidden_layers", "n_layer")),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "seq_length", 2048),
          .relative_positions = true};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{.prefix = "h",
                         .self_attention = {.norm = "input_layernorm",
                                            .query = "self_attention.query_key_value",
                                            .output = "self_attention.dense"},
                         .feed_forward = {.norm = "post_attention_layernorm",
                                          .expand = "mlp.dense_h_to_4h",
                                          .contract = "mlp.dense_4h_to_h"}};
  const LayerConfig layers{.count = spec.decoder_layers,
                           .width = spec.width,
                           .inner_width = 4 * spec.width,
                           .attention = heads_in(config, heads_key(config), spec.width),
                           .activation = Activation::gelu_tanh,
                           .epsilon = config["layer_norm_epsilon"].value_or(1e-5F),
                           .fused = {spec.heads}};

  model.decoder = {.embedding_norm = load_norm(weights, "word_embeddings_layernorm", layers),
                   .slopes = weights.place(alibi_slopes(spec.heads)),
                   .layers = load_layers(weights, names, layers),
                   .final_norm = load_norm(weights, "ln_f", layers)};
  load_vocabulary(weights, {{"word_embeddings"}}, config["tie_word_embeddings"].value_or(true),
                  model);
}

}  // namespace

const Family bloom_family{"transformer.", describe, load};

}  // namespace treadle
