#include "models/config.h"
#include "models/families/bart_layers.h"

namespace treadle {
namespace {

constexpr int64_t taps = 3;

ModelSpec describe(const Json& config) {
  ModelSpec spec = describe_like_bart(config);
  spec.task = Task::transcribe;
  spec.max_positions = size_in(config, "max_target_positions", 448);
  spec.mel_bins = size_in(config, "num_mel_bins", 80);
  spec.audio_positions = size_in(config, "max_source_positions", 1500);
  return spec;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const auto load_side = [&](const std::string& side, int64_t positions) {
    Transformer stack = load_like_bart(config, weights, side, Block::pre_norm);
    stack.token_scale = 1;  // Transformers' Whisper ignores scale_embedding
    stack.position_table =
        weights.floats(side + ".embed_positions.weight", {positions, spec.width});
    stack.final_norm = weights.norm(side + ".layer_norm", spec.width, NormKind::layer, 1e-5F);
    return stack;
  };
  // The first convolution is too small to gain from quantizing.
  model.stem = {
      weights.convolution("encoder.conv1", {spec.width, spec.mel_bins, taps}, WeightType::float32),
      weights.convolution("encoder.conv2", {spec.width, spec.width, taps},
                          weights.sensitive_type())};
  model.encoder = load_side("encoder", spec.audio_positions);
  model.decoder = load_side("decoder", spec.max_positions);
  load_vocabulary(weights, {{"decoder.embed_tokens"}, "proj_out"},
                  config["tie_word_embeddings"].value_or(true), model);
}

}  // namespace

const Family whisper_family{"model.", describe, load};

}  // namespace treadle
