// Wav2Vec2. The base models normalize their first convolution over the clip, and have BERT's
// layers. Most large ones normalize every convolution's frames, and each layer's input.

#include "core/errors.h"
#include "models/config.h"
#include "models/families/ctc.h"
#include "models/layer_loader.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/views.h"

namespace treadle {
namespace {

std::vector<int64_t> sizes_in(const Json& config, std::string_view key,
                              std::vector<int64_t> fallback) {
  if (config[key].is_null()) return fallback;
  std::vector<int64_t> sizes = config[key].as_vector<int64_t>();
  for (const int64_t size : sizes) {
    if (size < 1 || size > max_config_size)
      config[key].reject(fmt::format("has the size {}", size));
  }
  return sizes;
}

ModelSpec describe(const Json& config) {
  require_setting(config, "add_adapter", "false");
  require_setting(config, "adapter_attn_dim", "null");
  if (config["feat_extract_norm"].value_or<std::string>("group") != "layer") {
    require_setting(config, "feat_extract_norm", "\"group\"");
  }
  return describe_ctc(config);
}

WaveformEncoder load_waveform(const Json& config, const Weights& weights, Activation activation) {
  const auto widths = sizes_in(config, "conv_dim", std::vector<int64_t>(7, 512));
  const auto taps = sizes_in(config, "conv_kernel", {10, 3, 3, 3, 3, 2, 2});
  const auto strides = sizes_in(config, "conv_stride", {5, 2, 2, 2, 2, 2, 2});
  if (widths.empty() || taps.size() != widths.size() || strides.size() != widths.size()) {
    config["conv_dim"].reject("must list as many layers as conv_kernel and conv_stride");
  }
  if (taps[0] > WaveformEncoder::max_first_taps) config["conv_kernel"].reject("starts too wide");
  const bool by_frame = config["feat_extract_norm"].value_or<std::string>("") == "layer";
  WaveformEncoder encoder{.activation = activation};
  for (size_t index = 0; index < widths.size(); ++index) {
    const std::string name = fmt::format("feature_extractor.conv_layers.{}.", index);
    const Shape shape{widths[index], index == 0 ? 1 : widths[index - 1], taps[index]};
    WaveformEncoder::Layer layer{.taps = taps[index], .stride = strides[index]};
    if (index == 0 && !by_frame) {  // the norm takes any bias out again
      encoder.clip_norm = WaveformEncoder::ClipNorm{
          reshape(weights.host_floats(name + "conv.weight", shape), {widths[0], taps[0]}),
          weights.host_floats(name + "layer_norm.weight", {widths[0]}),
          weights.host_floats(name + "layer_norm.bias", {widths[0]})};
    } else {
      layer.filters = weights.convolution(
          name + "conv", shape, index == 0 ? WeightType::float32 : weights.sensitive_type(),
          config["conv_bias"].value_or(false));
    }
    if (by_frame) layer.norm = weights.norm(name + "layer_norm", shape[0], NormKind::layer, 1e-5F);
    encoder.layers.push_back(std::move(layer));
  }
  return encoder;
}

// The filters are stored as a direction and a length for each tap, under PyTorch's old or new
// names.
Tensor position_filters(const Weights& weights, const std::string& module, const Shape& shape) {
  const bool old = weights.has(module + "weight_g");
  const Tensor lengths = weights.host_floats(
      module + (old ? "weight_g" : "parametrizations.weight.original0"), {1, 1, shape[2]});
  const Tensor directions =
      weights.host_floats(module + (old ? "weight_v" : "parametrizations.weight.original1"), shape);
  return directions * (lengths / sqrt(sum(directions * directions, {.axes = {0, 1}})));
}

PositionConvolution load_positions(const Json& config, const Weights& weights, const Model& model,
                                   Activation activation) {
  const std::string module = "encoder.pos_conv_embed.conv.";
  const int64_t width = model.spec.width;
  const int64_t groups = size_in(config, "num_conv_pos_embedding_groups", 16);
  if (width % groups != 0) config["num_conv_pos_embedding_groups"].reject("must divide the width");
  const Shape shape{width, width / groups, size_in(config, "num_conv_pos_embeddings", 128)};
  return {position_filters(weights, module, shape), weights.host_floats(module + "bias", {width}),
          activation, weights.sensitive_type(), model.device};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{.prefix = "encoder.layers",
                         .self_attention = {"layer_norm", "attention.q_proj", "attention.k_proj",
                                            "attention.v_proj", "attention.out_proj"},
                         .feed_forward = {.norm = "final_layer_norm",
                                          .expand = "feed_forward.intermediate_dense",
                                          .contract = "feed_forward.output_dense"}};
  const bool norm_first = config["do_stable_layer_norm"].value_or(false);
  const LayerConfig layers{.count = spec.encoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "intermediate_size"),
                           .attention = heads_in(config, "num_attention_heads", spec.width),
                           .activation = activation_in(config, "hidden_act", "gelu"),
                           .epsilon = config["layer_norm_eps"].value_or(1e-5F),
                           .block = norm_first ? Block::pre_norm : Block::post_norm};
  const Activation activation = activation_in(config, "feat_extract_activation", "gelu");
  WaveformEncoder waveform = load_waveform(config, weights, activation);
  const int64_t features = sizes_in(config, "conv_dim", {512}).back();

  AcousticModel acoustic = start_acoustic_model(config, weights, model, features, spec.width);
  acoustic.waveform = std::move(waveform);
  acoustic.check_frames(config.origin());
  acoustic.position_convolution = load_positions(config, weights, model, activation);
  acoustic.transformer.layers = load_layers(weights, names, layers);
  (norm_first ? acoustic.transformer.final_norm : acoustic.transformer.embedding_norm) =
      load_norm(weights, "encoder.layer_norm", layers);
  model.acoustic = std::make_shared<const AcousticModel>(std::move(acoustic));
}

}  // namespace

const Family wav2vec2_family{"wav2vec2.", describe, load};

}  // namespace treadle
