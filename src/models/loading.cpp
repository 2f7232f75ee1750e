#include "models/loading.h"

#include <algorithm>
#include <array>

#include "backends/backends.h"
#include "core/errors.h"
#include "models/config.h"
#include "models/family.h"

namespace treadle {
namespace {

// By the config's model_type.
constexpr std::array<std::pair<std::string_view, const Family*>, 11> families{{
    {"bart", &bart_family},
    {"bert", &bert_family},
    {"distilbert", &distilbert_family},
    {"gpt2", &gpt2_family},
    {"llama", &llama_family},
    {"mamba", &mamba_family},
    {"marian", &marian_family},
    {"roberta", &roberta_family},
    {"t5", &t5_family},
    {"whisper", &whisper_family},
    {"xlm-roberta", &roberta_family},
}};

const Family& family_of(const Json& config) {
  const auto type = config["model_type"].as<std::string>();
  std::string known;
  for (const auto& [name, family] : families) {
    if (name == type) return *family;
    known += (known.empty() ? "" : ", ") + std::string(name);
  }
  fail<UnsupportedError>("{}: the architecture {} is not supported; Treadle runs {}",
                         config.origin(), json_quote(type), known);
}

}  // namespace

ModelSpec describe_model(const Json& config) {
  ModelSpec spec = family_of(config).describe(config);
  spec.family = config["model_type"].as<std::string>();
  if (!config["quantization_config"].is_null()) {
    fail<UnsupportedError>(
        "{}: the checkpoint is already quantized; use the original, which Treadle quantizes itself",
        config.origin());
  }
  return spec;
}

Model load_model(Checkpoint checkpoint, const Json& config, const LoadOptions& options) {
  const Family& family = family_of(config);
  Model model{.spec = describe_model(config)};
  model.device = options.device;
  if (!model.device.is_cpu()) model.stream = Stream::current(model.device);
  const Weights weights(std::move(checkpoint), std::string(family.prefix), options);
  family.load(config, weights, model);
  const bool narrow =
      weights.type() != WeightType::float32 && backend_for(model.device).converts_float16();
  const DType page_dtype = narrow ? DType::float16 : DType::float32;
  // Only a GPU's tensor cores gain from narrow pages that are read once.
  if (!model.device.is_cpu()) model.encoder_page_dtype = page_dtype;
  if (!model.decoder.layers.empty()) {
    const AttentionShape& shape = model.decoder.layers.front().self_attention.shape;
    model.cache_layout = {.layers = model.spec.decoder_layers,
                          .heads = shape.key_heads,
                          .head_size = shape.head_size,
                          .dtype = page_dtype};
  }
  synchronize(model.device);
  return model;
}

void load_vocabulary(const Weights& weights, const VocabularyNames& names, bool tied,
                     Model& model) {
  const Shape shape{model.spec.vocabulary_size, model.spec.width};
  const auto is_stored = [&](const std::string& module) { return weights.has(module + ".weight"); };
  // A file keeps one name of a tied tensor, and not always the same one.
  const auto found = std::ranges::find_if(names.table, is_stored);
  std::string table = found != names.table.end() ? *found : names.table.front();
  if (tied && !is_stored(table) && is_stored(names.head)) table = names.head;
  model.decoder.token_table = weights.table(table, shape[0], shape[1]);
  // As in Transformers, tensors that differ stay apart whatever the config says.
  const bool shared = tied && (!is_stored(names.head) ||
                               weights.equal(table + ".weight", names.head + ".weight", shape));
  model.head = shared ? Linear{.weight = model.decoder.token_table}
                      : weights.linear({{names.head, shape[0]}}, shape[1],
                                       {.sensitive = true, .adaptable = false});
}

}  // namespace treadle
