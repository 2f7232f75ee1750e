#include "models/families/ctc.h"

#include "core/errors.h"
#include "models/config.h"

namespace treadle {

ModelSpec describe_ctc(const Json& config) {
  for (const auto& architecture : config["architectures"].as_vector<std::string>()) {
    // The first published models called their CTC head a masked language model.
    if (architecture.ends_with("ForCTC") || architecture.ends_with("ForMaskedLM")) continue;
    fail<UnsupportedError>("{}: a {:.80} writes no text; use a model that was fine-tuned for CTC",
                           config.origin(), json_quote(architecture));
  }
  return {.task = Task::transcribe,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads"),
          .encoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .relative_positions = true,
          .ctc = true};
}

AcousticModel start_acoustic_model(const Json& config, const Weights& weights, const Model& model,
                                   int64_t features, int64_t output_width) {
  const auto load = [&](const char* module, int64_t outputs, int64_t inputs) {
    return weights.linear({{module, outputs, /*needs_bias=*/true}}, inputs, {.sensitive = true});
  };
  return {.device = model.device,
          .feature_norm = weights.norm("feature_projection.layer_norm", features, NormKind::layer,
                                       config["layer_norm_eps"].value_or(1e-5F)),
          .feature_projection = load("feature_projection.projection", model.spec.width, features),
          .head = load("lm_head", model.spec.vocabulary_size, output_width)};
}

}  // namespace treadle
