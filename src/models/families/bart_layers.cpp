#include "models/families/bart_layers.h"

#include <cmath>

#include "models/config.h"
#include "models/layer_loader.h"
#include "treadle/views.h"

namespace treadle {

ModelSpec describe_like_bart(const Json& config) {
  return {.width = size_in(config, "d_model"),
          .heads = size_in(config, "decoder_attention_heads"),
          .encoder_layers = size_in(config, "encoder_layers"),
          .decoder_layers = size_in(config, "decoder_layers"),
          .vocabulary_size = size_in(config, "vocab_size")};
}

Transformer load_like_bart(const Json& config, const Weights& weights, const std::string& side,
                           Block block, const BartDefaults& defaults) {
  const auto attention = [](const std::string& in) {
    return LayerNames::Attention{in + "_layer_norm", in + ".q_proj", in + ".k_proj", in + ".v_proj",
                                 in + ".out_proj"};
  };
  LayerNames names{
      .prefix = side + ".layers",
      .self_attention = attention("self_attn"),
      .feed_forward = {.norm = "final_layer_norm", .expand = "fc1", .contract = "fc2"}};
  if (side == "decoder") names.cross_attention = attention("encoder_attn");
  const int64_t width = size_in(config, "d_model");
  const LayerConfig layers{
      .count = size_in(config, side + "_layers"),
      .width = width,
      .inner_width = size_in(config, side + "_ffn_dim"),
      .attention = heads_in(config, side + "_attention_heads", width),
      .activation = activation_in(config, "activation_function", defaults.activation),
      .block = block,
      .sensitive_attention = true};
  const bool scaled = config["scale_embedding"].value_or(defaults.scaled);
  return {.token_scale = scaled ? std::sqrt(static_cast<float>(width)) : 1,
          .layers = load_layers(weights, names, layers)};
}

void load_bart_vocabulary(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const bool tied = config["tie_word_embeddings"].value_or(true);
  if (config["share_encoder_decoder_embeddings"].value_or(true)) {
    load_vocabulary(weights, {{"shared", "encoder.embed_tokens", "decoder.embed_tokens"}}, tied,
                    model);
    model.encoder.token_table = model.decoder.token_table;
  } else {
    load_vocabulary(weights, {{"decoder.embed_tokens"}}, tied, model);
    model.encoder.token_table =
        weights.table("encoder.embed_tokens", size_in(config, "vocab_size"), spec.width);
  }
  if (weights.has("final_logits_bias")) {
    model.head.bias = reshape(weights.floats("final_logits_bias", {1, spec.vocabulary_size}),
                              {spec.vocabulary_size});
  }
}

}  // namespace treadle
