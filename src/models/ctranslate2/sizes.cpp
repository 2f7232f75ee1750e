#include "models/ctranslate2/sizes.h"

#include <algorithm>

#include "core/errors.h"
#include "models/config.h"
#include "models/ctranslate2/acoustic.h"
#include "models/ctranslate2/stored_matrix.h"

namespace treadle::ctranslate2 {
namespace {

// The files don't say how long a sequence may be, unless they have a table of positions.
constexpr int64_t computed_positions = 2048;
constexpr int64_t usual_source_length = 512;
constexpr int64_t usual_context = 8192;
constexpr size_t max_factors = 64;

bool has_layer(const ModelFile& file, const std::string& stack, int64_t index) {
  return file.has(layer_scope(stack, index) + "/self_attention/linear_0/weight");
}

// Nothing if there is no limit.
std::optional<int64_t> most_positions(const StoredModel& stored, const std::string& stack) {
  if (has_relative_positions(stored.file, stack)) return std::nullopt;
  const std::string table = stack + "/position_encodings/encodings";
  return stored.file.has(table) ? matrix_shape(stored, table)[0] : computed_positions;
}

void describe_positions(const StoredModel& stored, ModelSpec& spec) {
  std::vector<int64_t> limits;
  for (const std::string stack : {"encoder", "decoder"}) {
    if (!has_layer(stored.file, stack, 0)) continue;
    const std::optional<int64_t> limit = most_positions(stored, stack);
    if (limit && stack == "encoder" && stored.kind == Kind::whisper) {
      spec.audio_positions = *limit;
    } else if (limit) {
      limits.push_back(*limit);
    }
  }
  spec.relative_positions = limits.empty();
  if (!limits.empty()) {
    spec.max_positions = std::ranges::min(limits);
    return;
  }
  const int64_t stated =
      stored.file.integer("decoder/layer_0/self_attention/max_position_embeddings").value_or(0);
  const int64_t usual = stored.kind == Kind::generator ? usual_context : usual_source_length;
  spec.max_positions = stated > 0 ? std::min(stated, max_config_size) : usual;
}

int64_t count_mel_bins(const ModelFile& file) {
  const std::string name = "encoder/conv1/weight";
  const Tensor& filters = file.at(name);
  if (filters.rank() != 3 || filters.element_count() == 0) file.reject(name, "must be filters");
  return filters.size(1);
}

Task task_of(Kind kind) {
  if (kind == Kind::translator) return Task::translate;
  if (kind == Kind::generator) return Task::generate;
  return kind == Kind::encoder ? Task::embed : Task::transcribe;
}

}  // namespace

std::string layer_scope(const std::string& stack, int64_t index) {
  return fmt::format("{}/layer_{}", stack, index);
}

int64_t count_layers(const ModelFile& file, const std::string& stack) {
  int64_t count = 0;
  while (has_layer(file, stack, count)) ++count;
  if (count < 1 || count > max_layers) {
    fail<FormatError>("{}: the {} has {} layers, but must have 1 to {}", file.origin, stack, count,
                      max_layers);
  }
  return count;
}

int64_t count_heads(const ModelFile& file, const std::string& stack) {
  const int64_t heads = file.integer(stack + "/num_heads").value_or(8);
  if (heads < 1 || heads > INT16_MAX) {
    file.reject(stack + "/num_heads", fmt::format("is {}, but must be 1 to {}", heads, INT16_MAX));
  }
  return heads;
}

int64_t stack_width(const StoredModel& stored, const std::string& stack) {
  return matrix_shape(stored, layer_scope(stack, 0) + "/self_attention/linear_1/weight")[0];
}

bool has_relative_positions(const ModelFile& file, const std::string& stack) {
  const std::string attention = layer_scope(stack, 0) + "/self_attention/";
  return file.has(attention + "relative_position_keys") ||
         file.has(attention + "relative_attention_bias") ||
         file.integer(attention + "rotary_dim").value_or(-1) >= 0 ||
         file.flag(stack + "/alibi", false);
}

std::vector<std::string> factor_scopes(const ModelFile& file) {
  if (file.has("encoder/embeddings/weight")) return {"encoder/embeddings"};
  std::vector<std::string> scopes{"encoder/embeddings_0"};
  while (scopes.size() < max_factors) {
    std::string next = fmt::format("encoder/embeddings_{}", scopes.size());
    if (!file.has(next + "/weight")) break;
    scopes.push_back(std::move(next));
  }
  return scopes;
}

ModelSpec describe(const StoredModel& stored) {
  const ModelFile& file = stored.file;
  ModelSpec spec{.family = file.spec, .task = task_of(stored.kind)};
  if (stored.kind == Kind::wav2vec2 || stored.kind == Kind::wav2vec2_bert) {
    describe_acoustic(stored, spec);
    return spec;
  }
  const bool decodes = stored.kind != Kind::encoder;
  if (stored.kind != Kind::generator) spec.encoder_layers = count_layers(file, "encoder");
  if (decodes) spec.decoder_layers = count_layers(file, "decoder");
  const std::string last = decodes ? "decoder" : "encoder";
  spec.width = stack_width(stored, last);
  spec.heads = count_heads(file, last);
  const std::string tokens = decodes ? "decoder/projection" : factor_scopes(file).front();
  spec.vocabulary_size = matrix_shape(stored, tokens + "/weight")[0];
  if (stored.kind == Kind::whisper) spec.mel_bins = count_mel_bins(file);
  describe_positions(stored, spec);
  return spec;
}

}  // namespace treadle::ctranslate2
