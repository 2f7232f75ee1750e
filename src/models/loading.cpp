#include "models/loading.h"

#include <algorithm>

#include "backends/backends.h"
#include "core/errors.h"
#include "core/load_watch.h"
#include "models/config.h"
#include "models/family.h"
#include "text/unicode.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// By the config's model_type.
constexpr std::pair<std::string_view, const Family*> families[] = {
    {"bart", &bart_family},
    {"bert", &bert_family},
    {"bloom", &bloom_family},
    {"camembert", &roberta_family},
    {"codegen", &gptj_family},
    {"distilbert", &distilbert_family},
    {"falcon", &falcon_family},
    {"gemma", &gemma_family},
    {"gemma2", &gemma2_family},
    {"gemma3", &gemma3_family},
    {"gemma3_text", &gemma3_text_family},
    {"gemma4", &gemma4_family},
    {"gemma4_text", &gemma4_text_family},
    {"gpt2", &gpt2_family},
    {"gpt_bigcode", &gpt2_family},
    {"gpt_neox", &gpt_neox_family},
    {"gptj", &gptj_family},
    {"llama", &llama_family},
    {"m2m_100", &m2m_100_family},
    {"mamba", &mamba_family},
    {"marian", &marian_family},
    {"mbart", &mbart_family},
    {"mistral", &mistral_family},
    {"mpt", &mpt_family},
    {"mt5", &t5_family},
    {"opt", &opt_family},
    {"pegasus", &pegasus_family},
    {"phi", &phi_family},
    {"phi3", &phi3_family},
    {"qwen2", &qwen_family},
    {"qwen3", &qwen_family},
    {"roberta", &roberta_family},
    {"t5", &t5_family},
    {"t5gemma", &t5gemma_family},
    {"t5gemma2", &t5gemma2_family},
    {"wav2vec2", &wav2vec2_family},
    {"wav2vec2-bert", &wav2vec2_bert_family},
    {"whisper", &whisper_family},
    {"xlm-roberta", &roberta_family},
};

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

std::optional<AwqSettings> awq_settings(const Json& config) {
  const Json settings = config["quantization_config"];
  if (settings.is_null()) return std::nullopt;
  if (settings["quant_method"].dump() != "\"awq\"") {
    fail<UnsupportedError>(
        "{}: the checkpoint is already quantized, and not by AWQ; use the original, which Treadle "
        "quantizes itself",
        config.origin());
  }
  require_setting(settings, "bits", "4");
  require_setting(settings, "zero_point", "true");
  const std::string layout =
      to_lower(settings["version"].value_or(settings["format"].value_or<std::string>("gemm")));
  if (layout != "gemm" && layout != "gemv") {
    fail<UnsupportedError>("{}: the AWQ layout {:.80} is not supported; gemm and gemv are",
                           config.origin(), json_quote(layout));
  }
  return AwqSettings{layout == "gemm" ? AwqLayout::gemm : AwqLayout::gemv,
                     settings["group_size"].value_or<int64_t>(128)};
}

// Turns each self-attention's index among the layers into its place in a page.
KvLayout lay_out_cache(std::vector<TransformerLayer>& layers) {
  const auto size_of_layer = [](const AttentionShape& shape) {
    return KvLayout{.heads = shape.key_heads, .head_size = shape.head_size}.page_bytes();
  };
  int64_t history_end = 0;
  int64_t memory_end = 0;
  for (TransformerLayer& layer : layers) {
    SelfAttention& own = layer.self_attention;
    if (own.borrows_keys) {
      own.layer = layers.at(own.layer).self_attention.layer;
    } else {
      own.layer = divide_up(history_end, size_of_layer(own.shape));
      history_end = (own.layer + 1) * size_of_layer(own.shape);
    }
    if (const std::optional<CrossAttention>& cross = layer.cross_attention) {
      memory_end = std::max(memory_end, (cross->layer + 1) * size_of_layer(cross->shape));
    }
  }
  const AttentionShape& first = layers.front().self_attention.shape;
  return {.layers = divide_up(std::max(history_end, memory_end), size_of_layer(first)),
          .heads = first.key_heads,
          .head_size = first.head_size};
}

}  // namespace

ModelSpec describe_model(const Json& config) {
  ModelSpec spec = family_of(config).describe(config);
  spec.family = config["model_type"].as<std::string>();
  awq_settings(config);
  return spec;
}

Model load_model(Checkpoint checkpoint, const Json& config, const LoadOptions& options) {
  const Family& family = family_of(config);
  Model model = start_model(describe_model(config), options.device);
  Weights weights(std::move(checkpoint), std::string(family.prefix), options);
  for (const std::string_view prefix : family.older_prefixes) {
    if (!prefix.empty()) weights.add_prefix(std::string(prefix));
  }
  if (const std::optional<AwqSettings> awq = awq_settings(config)) weights.expect_awq(*awq);
  family.load(config, weights, model);
  model.packed = options.packed;
  model.ranks = options.ranks;
  if (Tensor& slopes = model.decoder.slopes; options.ranks && slopes.defined()) {
    const SelfAttention& own = model.decoder.layers.front().self_attention;
    slopes = slice(slopes, 0, own.first_head, own.first_head + own.shape.heads);
  }
  finish_model(model, weights.type());
  return model;
}

Model start_model(ModelSpec spec, Device device) {
  Model model{.spec = std::move(spec), .device = device};
  if (!device.is_cpu()) model.stream = gpu::Stream::current(device);
  return model;
}

void finish_model(Model& model, WeightType type) {
  const bool narrow = type != WeightType::float32 && backend_for(model.device).converts_float16();
  const DType page_dtype = narrow ? DType::float16 : DType::float32;
  // Only a GPU's tensor cores gain from narrow pages that are read once.
  if (!model.device.is_cpu()) model.encoder_page_dtype = page_dtype;
  if (!model.decoder.layers.empty()) {
    model.cache_layout = lay_out_cache(model.decoder.layers);
    model.cache_layout.dtype = page_dtype;
  }
  synchronize(model.device);
  LoadWatch::finish();
}

void load_vocabulary(const Weights& weights, const VocabularyNames& names, bool tied,
                     Model& model) {
  const Shape shape{model.spec.vocabulary_size, names.width.value_or(model.spec.width)};
  const auto is_stored = [&](const std::string& module) { return weights.has(module + ".weight"); };
  // A file keeps one name of a tied tensor, and not always the same one.
  const auto found = std::ranges::find_if(names.table, is_stored);
  std::string table = found != names.table.end() ? *found : names.table.front();
  if (tied && !is_stored(table) && is_stored(names.head)) table = names.head;
  model.decoder.token_table = weights.table(table, shape[0], shape[1]);
  // As in Transformers, tensors that differ stay apart whatever the config says.
  const bool shared = tied && (!is_stored(names.head) ||
                               weights.equal(table + ".weight", names.head + ".weight", shape));
  if (!shared) {
    model.head = {weights.linear({{names.head, shape[0]}}, shape[1],
                                 {.sensitive = true, .adaptable = false})};
    return;
  }
  model.head.weight = model.decoder.token_table;
  if (weights.has(names.head + ".bias")) {
    model.head.bias = weights.floats(names.head + ".bias", {shape[0]});
  }
}

}  // namespace treadle
