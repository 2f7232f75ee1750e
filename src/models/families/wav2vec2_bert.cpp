// Wav2Vec2-BERT: conformer layers over filter-bank features, and an adapter that thins the frames.

#include "core/errors.h"
#include "models/config.h"
#include "models/families/ctc.h"
#include "models/rotary.h"
#include "ops/rows.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// An explicit null means no positions at all.
std::string position_type(const Json& config) {
  constexpr std::string_view key = "position_embeddings_type";
  const auto type = config[key].value_or<std::string>(config.contains(key) ? "" : "relative_key");
  if (type.empty() || type == "relative_key" || type == "relative" || type == "rotary") return type;
  fail<UnsupportedError>("{}: the {} {:.80} is not supported", config.origin(), key,
                         json_quote(type));
}

ModelSpec describe(const Json& config) {
  position_type(config);
  return describe_ctc(config);
}

// Loads the modules under one prefix.
struct Modules {
  const Json& config;
  const Weights& weights;
  std::string prefix;
  int64_t width;

  Norm norm(const std::string& name) const {
    return weights.norm(prefix + name, width, NormKind::layer,
                        config["layer_norm_eps"].value_or(1e-5F));
  }

  FeedForward feed_forward(const std::string& name, Activation activation) const {
    const int64_t inner = size_in(config, "intermediate_size");
    return {weights.linear({{prefix + name + ".intermediate_dense", inner, true}}, width, {}),
            weights.linear({{prefix + name + ".output_dense", width, true}}, inner, {}),
            activation};
  }

  Linear projections(std::initializer_list<std::string_view> names, bool biased = true) const {
    std::vector<Weights::Part> parts;
    for (const std::string_view name : names) {
      parts.push_back({fmt::format("{}self_attn.linear_{}", prefix, name), width, biased});
    }
    return weights.linear(parts, width, {.sensitive = true});
  }

  Tensor distance_table(int64_t before, int64_t head_size) const {
    const int64_t after = config["right_max_position_embeddings"].value_or(8);
    if (before < 0 || after < 0) config["left_max_position_embeddings"].reject("is negative");
    return weights.floats(prefix + "self_attn.distance_embedding.weight",
                          {before + 1 + after, head_size});
  }

  ConformerAttention attention(const std::string& positions) const {
    const AttentionShape shape = heads_in(config, "num_attention_heads", width);
    const bool rotary = positions == "rotary";
    ConformerAttention layer{
        {.project = rotary ? projections({"q", "k"}) : projections({"q", "k", "v"}),
         .output = projections({"out"}),
         .shape = shape}};
    if (rotary) layer.values = projections({"v"});
    if (positions == "relative_key") {
      const int64_t before = config["left_max_position_embeddings"].value_or(64);
      layer.plain.relative =
          RelativeTables{.keys = distance_table(before, shape.head_size), .before = before};
    } else if (positions == "relative") {
      const Shape biases{shape.heads, shape.head_size};
      layer.distances =
          ConformerAttention::Distances{projections({"pos"}, /*biased=*/false),
                                        weights.floats(prefix + "self_attn.pos_bias_u", biases),
                                        weights.floats(prefix + "self_attn.pos_bias_v", biases)};
    }
    return layer;
  }

  ConformerConvolution convolution(Activation activation) const {
    const std::string module = prefix + "conv_module.";
    const auto pointwise = [&](const char* name, int64_t outputs) {
      return weights.convolution(module + name, {outputs, width, 1}, weights.sensitive_type(),
                                 /*with_bias=*/false);
    };
    const int64_t taps = size_in(config, "conv_depthwise_kernel_size", 31);
    const Tensor filters = weights.host_floats(module + "depthwise_conv.weight", {width, 1, taps});
    return {pointwise("pointwise_conv1", 2 * width),
            weights.place(to_float32(matrix_transpose(reshape(filters, {width, taps})))),
            norm("conv_module.depthwise_layer_norm"), activation,
            pointwise("pointwise_conv2", width)};
  }

  ConformerLayer conformer_layer() const {
    const Activation activation = activation_in(config, "hidden_act", "swish");
    return {norm("ffn1_layer_norm"),        feed_forward("ffn1", activation),
            norm("self_attn_layer_norm"),   attention(position_type(config)),
            norm("conv_module.layer_norm"), convolution(activation),
            norm("ffn2_layer_norm"),        feed_forward("ffn2", activation),
            norm("final_layer_norm")};
  }

  ReductionLayer reduction_layer() const {
    const int64_t taps = size_in(config, "adapter_kernel_size", 3);
    const auto filters = [&](const char* name) {
      return weights.convolution(prefix + name, {2 * width, width, taps}, weights.sensitive_type());
    };
    return {taps,
            size_in(config, "adapter_stride", 2),
            norm("residual_layer_norm"),
            filters("residual_conv"),
            norm("self_attn_layer_norm"),
            filters("self_attn_conv"),
            attention("").plain,
            norm("ffn_layer_norm"),
            feed_forward("ffn", activation_in(config, "adapter_act", "relu"))};
  }
};

void load(const Json& config, const Weights& weights, Model& model) {
  const int64_t width = model.spec.width;
  const bool adapts = config["add_adapter"].value_or(false);
  const int64_t output_width = adapts ? size_in(config, "output_hidden_size", width) : width;
  const int64_t features = size_in(config, "feature_projection_input_dim", 160);
  const auto under = [&](std::string prefix, int64_t size) {
    return Modules{config, weights, std::move(prefix), size};
  };

  AcousticModel acoustic = start_acoustic_model(config, weights, model, features, output_width);
  acoustic.input_width = features;
  if (position_type(config) == "rotary") {
    acoustic.rotary = make_rotary({.size = heads_in(config, "num_attention_heads", width).head_size,
                                   .base = config["rotary_embedding_base"].value_or(1e4F)},
                                  model.device, config.origin());
  }
  for (int64_t index = 0; index < model.spec.encoder_layers; ++index) {
    acoustic.conformer_layers.push_back(
        under(fmt::format("encoder.layers.{}.", index), width).conformer_layer());
  }
  if (config["use_intermediate_ffn_before_adapter"].value_or(false)) {
    acoustic.last_feed_forward =
        under("", width).feed_forward("intermediate_ffn", Activation::relu);
  }
  if (output_width != width) {
    acoustic.reduction_projection =
        weights.linear({{"adapter.proj", output_width, true}}, width, {.sensitive = true});
    acoustic.reduction_norm = under("adapter.", output_width).norm("proj_layer_norm");
  }
  for (int64_t index = 0; adapts && index < config["num_adapter_layers"].value_or(1); ++index) {
    acoustic.reduction_layers.push_back(
        under(fmt::format("adapter.layers.{}.", index), output_width).reduction_layer());
  }
  acoustic.check_frames(config.origin());
  model.acoustic = std::make_shared<const AcousticModel>(std::move(acoustic));
}

}  // namespace

const Family wav2vec2_bert_family{"wav2vec2_bert.", describe, load};

}  // namespace treadle
