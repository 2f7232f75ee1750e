#include "models/classifier.h"
#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  return {.task = Task::embed,
          .width = size_in(config, "dim"),
          .heads = size_in(config, "n_heads"),
          .encoder_layers = size_in(config, "n_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "max_position_embeddings", 512)};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{
      .prefix = "transformer.layer",
      .self_attention = {"sa_layer_norm", "attention.q_lin", "attention.k_lin", "attention.v_lin",
                         "attention.out_lin"},
      .feed_forward = {.norm = "output_layer_norm", .expand = "ffn.lin1", .contract = "ffn.lin2"}};
  const LayerConfig layers{.count = spec.encoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "hidden_dim"),
                           .attention = heads_in(config, "n_heads", spec.width),
                           .activation = activation_in(config, "activation", "gelu"),
                           .epsilon = 1e-12F,
                           .block = Block::post_norm};

  model.encoder = {
      .token_table = weights.table("embeddings.word_embeddings", spec.vocabulary_size, spec.width),
      .position_table =
          weights.floats("embeddings.position_embeddings.weight", {spec.max_positions, spec.width}),
      .embedding_norm =
          weights.norm("embeddings.LayerNorm", spec.width, layers.norm, layers.epsilon),
      .layers = load_layers(weights, names, layers)};
  load_classifier(config, weights, {"pre_classifier", Activation::relu, "classifier"}, model);
}

}  // namespace

const Family distilbert_family{"distilbert.", describe, load};

}  // namespace treadle
