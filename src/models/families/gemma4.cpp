// The text part of Gemma 4's dense models. Their layers with and without a window differ in shape,
// and the last ones may read the keys and values of earlier ones.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/errors.h"
#include "models/config.h"
#include "models/families/gemma_layers.h"

namespace treadle {
namespace {

bool has_layer_embeddings(const Json& config) {
  return config["hidden_size_per_layer_input"].value_or(256) != 0;
}

ModelSpec describe(const Json& config) {
  const Json text = text_config(config);
  require_setting(text, "enable_moe_block", "false");
  ModelSpec spec = describe_like_gemma(text, 3);
  spec.vocabulary_size = size_in(text, "vocab_size", 262144);
  if (has_layer_embeddings(text) &&
      size_in(text, "vocab_size_per_layer_input", 262144) < spec.vocabulary_size) {
    text["vocab_size_per_layer_input"].reject("must be at least \"vocab_size\"");
  }
  return spec;
}

// Transformers writes a layer's changes under its index, with leading zeros.
AttentionShape shape_of(const Json& config, AttentionShape shape, int64_t index, bool sliding) {
  const Json by_layer = config["per_layer_config"];
  if (by_layer.is_null() && !sliding) {
    shape.head_size = size_in(config, "global_head_dim", 512);
    if (config["attention_k_eq_v"].value_or(false)) {
      shape.key_heads =
          key_heads_in(config, "num_global_key_value_heads", shape.heads, shape.key_heads);
    }
  }
  by_layer.for_each_member([&](const std::string& number, const Json& changes) {
    if (number != fmt::format("{:0{}}", index, std::max<size_t>(number.size(), 1))) return;
    shape.head_size = size_in(changes, "head_dim", shape.head_size);
    shape.key_heads = key_heads_in(changes, "num_key_value_heads", shape.heads, shape.key_heads);
    changes.for_each_member([&](const std::string& key, const Json& /*value*/) {
      if (key != "head_dim" && key != "num_key_value_heads") require_setting(changes, key, "null");
    });
  });
  return shape;
}

RotarySettings rotary_of(const Json& config, bool sliding, int64_t head_size) {
  RotarySettings settings = gemma_rotary(config, sliding, head_size);
  if (!sliding && config["rope_parameters"].is_null()) settings.waves = head_size / 8;
  return settings;
}

TransformerLayer load_one(const Json& config, const Weights& weights, LayerConfig layers,
                          int64_t index, bool sliding) {
  const int64_t borrowers = config["num_kv_shared_layers"].value_or(0);
  layers.attention = shape_of(config, layers.attention, index, sliding);
  layers.borrows_keys = index >= layers.count - borrowers;
  if (layers.borrows_keys && config["use_double_wide_mlp"].value_or(false)) layers.inner_width *= 2;
  LayerNames names = gemma_names(3);
  if (!sliding && config["attention_k_eq_v"].value_or(false)) {
    names.self_attention.value = names.self_attention.key;
  }
  TransformerLayer layer = load_layer(weights, names, layers, index);
  HeadNorms norms = layer.self_attention.norms.value_or(HeadNorms());
  norms.values = Norm{{.kind = NormKind::rms, .epsilon = layers.epsilon}};
  layer.self_attention.norms = norms;
  if (sliding) layer.self_attention.window = window_in(config, 512);
  layer.self_attention.rotary = sliding ? 1 : 0;
  layer.output_scale =
      *weights.host_floats(fmt::format("layers.{}.layer_scalar", index), {1}).data<float>();
  return layer;
}

void load_stack(const Json& config, const Weights& weights, const LayerConfig& layers,
                Model& model) {
  std::vector<TransformerLayer>& stack = model.decoder.layers;
  // The last layer of each kind that has its own keys: without a window, and with one.
  std::array<std::optional<int64_t>, 2> lenders;
  for (int64_t index = 0; index < layers.count; ++index) {
    const bool sliding =
        is_sliding(config, index, (index + 1) % 6 != 0) && index + 1 < layers.count;
    SelfAttention& own =
        stack.emplace_back(load_one(config, weights, layers, index, sliding)).self_attention;
    std::optional<int64_t>& lender = lenders[own.rotary];
    if (own.borrows_keys && !lender) {
      config["num_kv_shared_layers"].reject("leaves a layer with no earlier one of its type");
    }
    const AttentionShape& earlier = stack[lender.value_or(index)].self_attention.shape;
    if (earlier.head_size != own.shape.head_size || earlier.key_heads != own.shape.key_heads) {
      fail<UnsupportedError>("{}: layers of one type must have heads of one shape",
                             config.origin());
    }
    own.layer = own.borrows_keys ? lender.value_or(index) : index;
    lender = own.layer;
  }
  for (const bool sliding : {false, true}) {
    const int64_t size = stack[lenders[sliding ? 1 : 0].value_or(0)].self_attention.shape.head_size;
    model.decoder.rotaries.push_back(
        make_rotary(rotary_of(config, sliding, size), model.device, config.origin()));
  }
}

LayerEmbeddings load_layer_embeddings(const Json& config, const Weights& weights,
                                      const LayerConfig& layers) {
  const int64_t size = size_in(config, "hidden_size_per_layer_input", 256);
  const int64_t all = layers.count * size;
  LayerEmbeddings result{
      .table = weights.table("embed_tokens_per_layer",
                             size_in(config, "vocab_size_per_layer_input", 262144), all),
      .project = weights.linear({{"per_layer_model_projection", all}}, layers.width, {}),
      .norm = weights.norm("per_layer_projection_norm", size, layers.norm, layers.epsilon)};
  for (int64_t index = 0; index < layers.count; ++index) {
    const std::string in = fmt::format("layers.{}.", index);
    result.feeds.push_back(
        {{weights.linear({{in + "per_layer_input_gate", size}}, layers.width, {}),
          layers.activation},
         weights.linear({{in + "per_layer_projection", layers.width}}, size, {}),
         load_norm(weights, in + "post_per_layer_input_norm", layers)});
  }
  return result;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const Json text = text_config(config);
  LayerConfig layers = gemma_layers(text, 3);
  layers.attention.scale = 1;
  layers.norm_weights = NormWeights::usual;
  model.decoder = {.token_scale = std::sqrt(static_cast<float>(layers.width)),
                   .final_norm = load_norm(weights, "norm", layers)};
  load_stack(text, weights, layers, model);
  if (has_layer_embeddings(text)) {
    model.decoder.layer_embeddings = load_layer_embeddings(text, weights, layers);
  }
  load_vocabulary(weights, {{"embed_tokens"}}, config["tie_word_embeddings"].value_or(true), model);
  model.head.cap = logit_cap(text, 3);
}

}  // namespace

const Family gemma4_text_family{"model.", describe, load};
const Family gemma4_family{"model.language_model.", describe, load};

}  // namespace treadle
