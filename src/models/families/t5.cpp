// T5, and Flan-T5, mT5 and MADLAD with their gated feed-forward layers and own output layers.

#include <fmt/core.h>

#include <cmath>

#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/positions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  const int64_t layers = size_in(config, "num_layers");
  return {.task = Task::translate,
          .width = size_in(config, "d_model"),
          .heads = size_in(config, "num_heads"),
          .encoder_layers = layers,
          .decoder_layers = size_in(config, "num_decoder_layers", layers),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "n_positions", 512),
          .relative_positions = true};
}

Tensor relative_bias(const Json& config, const Weights& weights, const std::string& side,
                     int64_t heads) {
  const int64_t buckets = size_in(config, "relative_attention_num_buckets", 32);
  const int64_t reach = size_in(config, "relative_attention_max_distance", 128);
  if (buckets < 4 || reach <= buckets / 2 || reach > most_bucket_reach(heads)) {
    config["relative_attention_max_distance"].reject(
        fmt::format("must be above half the number of buckets (4 or more), and at most {}",
                    most_bucket_reach(heads)));
  }
  const Tensor table = weights.host_floats(
      side + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight", {buckets, heads});
  return weights.place(spread_buckets(table, reach, /*two_sided=*/side == "encoder"));
}

LayerNames layer_names(const std::string& side, bool gated) {
  const auto attention = [](const std::string& layer, const std::string& module) {
    const std::string in = layer + module;
    return LayerNames::Attention{layer + "layer_norm", in + ".q", in + ".k", in + ".v", in + ".o"};
  };
  const std::string last = side == "encoder" ? "layer.1." : "layer.2.";
  const std::string dense = last + "DenseReluDense.";
  LayerNames names{.prefix = side + ".block",
                   .self_attention = attention("layer.0.", "SelfAttention"),
                   .feed_forward = {.norm = last + "layer_norm",
                                    .gate = gated ? dense + "wi_0" : "",
                                    .expand = dense + (gated ? "wi_1" : "wi"),
                                    .contract = dense + "wo"}};
  if (side == "decoder") names.cross_attention = attention("layer.1.", "EncDecAttention");
  return names;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const bool is_mt5 = spec.family == "mt5";
  const auto projection =
      config["feed_forward_proj"].value_or<std::string>(is_mt5 ? "gated-gelu" : "relu");
  const bool named_gated = projection.starts_with("gated-");
  const bool gated = config["is_gated_act"].value_or(named_gated);
  const std::string activation =
      projection == "gated-gelu" ? "gelu_new" : projection.substr(named_gated ? 6 : 0);
  const auto load_side = [&](const std::string& side, int64_t count) {
    const LayerConfig layers{.count = count,
                             .width = spec.width,
                             .inner_width = size_in(config, "d_ff"),
                             .attention = {spec.heads, spec.heads, size_in(config, "d_kv")},
                             .activation = activation_in(config, "dense_act_fn", activation),
                             .norm = NormKind::rms,
                             .epsilon = config["layer_norm_epsilon"].value_or(1e-6F),
                             .needs_biases = false,
                             .sensitive_attention = true};
    return Transformer{.relative_bias = relative_bias(config, weights, side, spec.heads),
                       .layers = load_layers(weights, layer_names(side, gated), layers),
                       .final_norm = weights.norm(side + ".final_layer_norm", spec.width,
                                                  layers.norm, layers.epsilon)};
  };
  model.encoder = load_side("encoder", spec.encoder_layers);
  model.decoder = load_side("decoder", spec.decoder_layers);

  // Transformers 5 saves every T5 as tied, with the scaling under a key of its own. Older versions
  // scale exactly when they tie. mT5 never does.
  const bool scaled = !is_mt5 && config["scale_decoder_outputs"].value_or(
                                     config["tie_word_embeddings"].value_or(true));
  load_vocabulary(weights, {{"shared", "encoder.embed_tokens", "decoder.embed_tokens"}},
                  /*tied=*/true, model);
  model.encoder.token_table = model.decoder.token_table;
  if (scaled) {
    std::vector<float> gains = to_vector<float>(model.decoder.final_norm->gain);
    for (float& gain : gains) gain /= std::sqrt(static_cast<float>(spec.width));
    model.decoder.final_norm->gain = weights.place(Tensor::of(gains, {spec.width}));
  }
}

}  // namespace

const Family t5_family{"", describe, load};

}  // namespace treadle
