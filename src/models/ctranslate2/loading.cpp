#include "models/ctranslate2/loading.h"

#include <cmath>

#include "core/errors.h"
#include "models/ctranslate2/acoustic.h"
#include "models/ctranslate2/sizes.h"
#include "models/ctranslate2/stack_loader.h"
#include "models/ctranslate2/stored_matrix.h"
#include "models/loading.h"
#include "models/positions.h"
#include "treadle/elementwise.h"

namespace treadle::ctranslate2 {
namespace {

// The attribute is a factor, or a flag for the root of the width.
float token_scale(WeightReader& reader, const std::string& stack, int64_t width) {
  const std::string old_name = stack + "/embeddings/multiply_by_sqrt_depth";
  const std::string new_name = stack + "/scale_embeddings";
  reader.pass_over(old_name);
  const std::string& name = reader.file().has(new_name) ? new_name : old_name;
  const Tensor* attribute = reader.file().find(name);
  if (attribute != nullptr && attribute->dtype() != DType::int8) {
    return reader.number(name).value_or(1);
  }
  return reader.flag(name, true) ? std::sqrt(static_cast<float>(width)) : 1;
}

// What follows the token table.
void load_positions(WeightReader& reader, const std::string& name, Transformer& stack) {
  const StoredModel& stored = reader.stored();
  const int64_t width = stack_width(stored, name);
  const std::string table = name + "/position_encodings/encodings";
  if (has_relative_positions(stored.file, name)) {
    reader.pass_over(table);
  } else if (stored.file.has(table)) {
    stack.position_table = reader.floats(table, {matrix_shape(stored, table)[0], width});
  } else if (width % 2 != 0 || width < 4 || width > max_computed_positions) {
    reader.refuse(table, fmt::format("is missing, and no sinusoids suit a width of {}", width));
  } else {
    const int64_t positions = std::max(stored.spec.max_positions, stored.spec.audio_positions);
    stack.position_table = reader.place(fairseq_sinusoids(positions, width, /*first=*/1));
  }
  stack.embedding_norm = reader.norm_if_present(name + "/layernorm_embedding", width);
}

void load_factors(WeightReader& reader, const std::vector<std::string>& scopes,
                  LoadedModel& loaded) {
  const int64_t width = stack_width(reader.stored(), "encoder");
  int64_t columns = 0;
  for (const std::string& scope : scopes) {
    const Shape shape = matrix_shape(reader.stored(), scope + "/weight");
    loaded.factor_tables.push_back(
        reader.table(scope, shape[0], loaded.adds_factors ? width : shape[1]));
    columns += shape[1];
  }
  if (!loaded.adds_factors && columns != width) {
    reader.file().reject(scopes.front(), fmt::format("and the other factors have {} columns, but "
                                                     "the encoder's width is {}",
                                                     columns, width));
  }
}

void load_text_encoder(WeightReader& reader, LoadedModel& loaded) {
  const StoredModel& stored = reader.stored();
  const int64_t width = stack_width(stored, "encoder");
  const std::vector<std::string> scopes = factor_scopes(stored.file);
  const auto rows = [&](const std::string& scope) {
    return matrix_shape(stored, scope + "/weight")[0];
  };
  const int64_t merge = reader.integer("encoder/embeddings_merge").value_or(0);
  if (merge != 0 && merge != 1) reader.refuse("encoder/embeddings_merge", "is an unknown merge");
  loaded.adds_factors = merge == 1;
  for (const std::string& scope : scopes) reader.pass_over(scope + "/multiply_by_sqrt_depth");

  Transformer& encoder = loaded.model.encoder = load_stack(reader, "encoder");
  encoder.token_scale = token_scale(reader, "encoder", width);
  load_positions(reader, "encoder", encoder);
  if (scopes.size() > 1 && stored.kind == Kind::translator) {
    return load_factors(reader, scopes, loaded);
  }
  encoder.token_table = reader.table(scopes[0], rows(scopes[0]), width);
  if (scopes.size() == 1) return;
  if (!loaded.adds_factors) reader.refuse(scopes[1], "must be token types, which are added");
  encoder.token_type_table = reader.place(
      reader.host_floats(scopes[1] + "/weight", {rows(scopes[1]), width}) * encoder.token_scale);
}

void load_pooler(WeightReader& reader, Model& model) {
  const FeedForward activated = read_activation(reader, "pooler_activation", Activation::tanh);
  if (!reader.file().has("pooler_dense/weight")) return;
  if (activated.other_activation != nullptr) {
    reader.refuse("pooler_activation", "is an activation that a pooler can't have");
  }
  const int64_t outputs = matrix_shape(reader.stored(), "pooler_dense/weight")[0];
  model.pooler = Dense{reader.linear("pooler_dense", outputs, model.spec.width, /*sensitive=*/true),
                       activated.activation};
}

void load_audio_encoder(WeightReader& reader, Model& model) {
  constexpr int64_t taps = 3;
  const int64_t width = stack_width(reader.stored(), "encoder");
  // The first convolution is too small to gain from quantizing.
  model.stem = {
      reader.convolution("encoder/conv1", {width, model.spec.mel_bins, taps}, WeightType::float32),
      reader.convolution("encoder/conv2", {width, width, taps}, reader.sensitive_type())};
  model.encoder = load_stack(reader, "encoder", Activation::gelu);
  model.encoder.position_table =
      reader.floats("encoder/position_encodings/encodings", {model.spec.audio_positions, width});
}

void load_decoder(WeightReader& reader, Model& model) {
  const StoredModel& stored = reader.stored();
  const ModelSpec& spec = model.spec;
  Transformer& decoder = model.decoder = load_stack(reader, "decoder");
  int64_t token_width = spec.width;
  if (stored.file.has("decoder/project_in/weight")) {
    token_width = matrix_shape(stored, "decoder/project_in/weight")[1];
    decoder.project_in = reader.linear("decoder/project_in", spec.width, token_width, true);
  }
  decoder.token_table = reader.table("decoder/embeddings", spec.vocabulary_size, token_width);
  decoder.token_scale = token_scale(reader, "decoder", token_width);
  decoder.zero_first_embedding = reader.flag("decoder/start_from_zero_embedding", false);
  load_positions(reader, "decoder", decoder);

  int64_t output_width = spec.width;
  if (stored.file.has("decoder/project_out/weight")) {
    output_width = matrix_shape(stored, "decoder/project_out/weight")[0];
    decoder.project_out = reader.linear("decoder/project_out", output_width, spec.width, true);
  }
  decoder.output_scale = reader.number("decoder/scale_outputs").value_or(1);
  model.head = {reader.linear("decoder/projection", spec.vocabulary_size, output_width, true),
                reader.number("decoder/final_logit_softcapping").value_or(0)};
  // These only choose the attention that results report.
  reader.pass_over("decoder/alignment_layer");
  reader.pass_over("decoder/alignment_heads");
}

}  // namespace

LoadedModel load_model(const StoredModel& stored, const LoadOptions& options) {
  WeightReader reader(stored, options);
  LoadedModel loaded{.model = start_model(stored.spec, options.device)};
  if (stored.spec.ctc) {
    load_acoustic(reader, loaded.model);
  } else if (stored.kind == Kind::whisper) {
    load_audio_encoder(reader, loaded.model);
  } else if (stored.kind != Kind::generator) {
    load_text_encoder(reader, loaded);
  }
  if (stored.kind == Kind::encoder) {
    load_pooler(reader, loaded.model);
  } else if (!stored.spec.ctc) {
    load_decoder(reader, loaded.model);
  }
  reader.require_all_read();
  finish_model(loaded.model, reader.type());
  return loaded;
}

}  // namespace treadle::ctranslate2
