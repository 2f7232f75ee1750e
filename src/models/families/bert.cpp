// BERT, and RoBERTa and XLM-RoBERTa, which number their positions from after the padding id.

#include <fmt/core.h>

#include "models/classifier.h"
#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "treadle/views.h"

namespace treadle {
namespace {

ModelSpec describe_bert(const Json& config) {
  require_setting(config, "position_embedding_type", "\"absolute\"");
  require_setting(config, "is_decoder", "false");
  return {.task = Task::embed,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads"),
          .encoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "max_position_embeddings", 512)};
}

ModelSpec describe_roberta(const Json& config) {
  ModelSpec spec = describe_bert(config);
  const Json padding = config["pad_token_id"];
  const int64_t skipped = int64_t{padding.value_or(1)} + 1;
  if (skipped < 1 || skipped >= spec.max_positions) {
    padding.reject(fmt::format("must be between 0 and {}", spec.max_positions - 2));
  }
  spec.max_positions -= skipped;
  return spec;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{
      .prefix = "encoder.layer",
      .self_attention = {"attention.output.LayerNorm", "attention.self.query", "attention.self.key",
                         "attention.self.value", "attention.output.dense"},
      .feed_forward = {
          .norm = "output.LayerNorm", .expand = "intermediate.dense", .contract = "output.dense"}};
  const LayerConfig layers{.count = spec.encoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "intermediate_size"),
                           .attention = heads_in(config, "num_attention_heads", spec.width),
                           .activation = activation_in(config, "hidden_act", "gelu"),
                           .epsilon = config["layer_norm_eps"].value_or(1e-12F),
                           .block = Block::post_norm};
  const int64_t positions = size_in(config, "max_position_embeddings", 512);
  const int64_t segments = size_in(config, "type_vocab_size", 2);

  model.encoder = {
      .token_table = weights.table("embeddings.word_embeddings", spec.vocabulary_size, spec.width),
      .token_type_table =
          weights.floats("embeddings.token_type_embeddings.weight", {segments, spec.width}),
      .position_table =
          slice(weights.floats("embeddings.position_embeddings.weight", {positions, spec.width}), 0,
                positions - spec.max_positions, positions),
      .embedding_norm =
          weights.norm("embeddings.LayerNorm", spec.width, layers.norm, layers.epsilon),
      .layers = load_layers(weights, names, layers)};
  if (weights.has("pooler.dense.weight")) {
    model.pooler = load_dense(weights, "pooler.dense", spec.width, spec.width, Activation::tanh);
  }
}

void load_bert(const Json& config, const Weights& weights, Model& model) {
  load(config, weights, model);
  load_classifier(config, weights, {"pooler.dense", Activation::tanh, "classifier"}, model);
}

void load_roberta(const Json& config, const Weights& weights, Model& model) {
  load(config, weights, model);
  load_classifier(config, weights, {"classifier.dense", Activation::tanh, "classifier.out_proj"},
                  model);
}

}  // namespace

const Family bert_family{"bert.", describe_bert, load_bert};
const Family roberta_family{"roberta.", describe_roberta, load_roberta};

}  // namespace treadle
