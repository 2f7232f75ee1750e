#include "models/ctranslate2/stored_model.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/platform/memory.h"
#include "formats/model_folder.h"
#include "models/ctranslate2/sizes.h"
#include "models/ctranslate2/stored_matrix.h"

namespace treadle::ctranslate2 {
namespace {

// From this binary version on, the special tokens are in config.json.
constexpr uint32_t first_with_config = 6;

struct KnownSpec {
  std::string_view name;
  Kind kind;
  uint32_t newest_revision;
};

constexpr auto known_specs = std::to_array<KnownSpec>({
    {"TransformerSpec", Kind::translator, 7},
    {"TransformerDecoderSpec", Kind::generator, 8},
    {"TransformerEncoderSpec", Kind::encoder, 1},
    {"WhisperSpec", Kind::whisper, 3},
    {"Wav2Vec2Spec", Kind::wav2vec2, 3},
    {"Wav2Vec2BertSpec", Kind::wav2vec2_bert, 1},
});

Kind kind_of(const ModelFile& file) {
  std::string names;
  for (const KnownSpec& known : known_specs) {
    names.append(names.empty() ? "" : ", ").append(known.name);
    if (known.name != file.spec) continue;
    if (file.revision <= known.newest_revision) return known.kind;
    fail<UnsupportedError>("{}: revision {} of {} is too new; Treadle reads those up to {}",
                           file.origin, file.revision, file.spec, known.newest_revision);
  }
  fail<UnsupportedError>("{}: the spec {} is not supported; Treadle runs {}", file.origin,
                         json_quote(file.spec), names);
}

// By the dtypes of the matrices and of the norms.
WeightType weight_type_of(const ModelFile& file) {
  std::optional<WeightType> quantized;
  DType float_type = DType::float32;
  for (const auto& [name, variable] : file.variables) {
    const DType dtype = variable.dtype();
    if (name.ends_with("/gamma") && is_floating(dtype)) float_type = dtype;
    if (!name.ends_with("/weight") || is_floating(dtype)) continue;
    quantized = dtype == DType::int32 ? WeightType::int4 : weight_type_named(name_of(dtype));
  }
  return quantized.value_or(weight_type_named(name_of(float_type)).value_or(WeightType::float32));
}

// Older files hold these settings themselves.
void take_old_settings(StoredModel& stored) {
  ModelFile& file = stored.file;
  SpecialTokens& special = stored.special_tokens;
  special.unknown = file.text("unk_token").value_or(special.unknown);
  special.begin = file.text("bos_token").value_or(special.begin);
  special.end = file.text("eos_token").value_or(special.end);
  stored.add_source_begin = file.flag("with_source_bos", false);
  stored.add_source_end = file.flag("with_source_eos", false);
  if (stored.kind == Kind::translator && !file.flag("user_decoder_start_tokens", false)) {
    stored.decoder_start_token = file.flag("with_target_bos", true) ? special.begin : special.end;
  }
  for (const char* name : {"unk_token", "bos_token", "eos_token", "with_source_bos",
                           "with_source_eos", "with_target_bos", "user_decoder_start_tokens"}) {
    file.variables.erase(name);
  }
}

void read_settings(const Files& files, StoredModel& stored) {
  const Json& config = stored.config;
  SpecialTokens& special = stored.special_tokens;
  if (stored.kind == Kind::whisper) {
    special = {"<|endoftext|>", "<|startoftranscript|>", "<|endoftext|>"};
  }
  if (stored.file.version < first_with_config) return take_old_settings(stored);
  if (config.is_null()) {
    fail<NotFoundError>("{}: there is no config.json, which a model.bin of version {} needs",
                        files.origin(), stored.file.version);
  }
  if (stored.kind == Kind::whisper) return;
  special.unknown = config["unk_token"].value_or(special.unknown);
  special.begin = config["bos_token"].value_or(special.begin);
  special.end = config["eos_token"].value_or(special.end);
  stored.add_source_begin = config["add_source_bos"].value_or(false);
  stored.add_source_end = config["add_source_eos"].value_or(false);
  if (const Json start = config["decoder_start_token"]; !start.is_null()) {
    stored.decoder_start_token = start.as<std::string>();
  }
}

// The first of `names` that there is. It must have a token for each of the table's rows.
Vocabulary read_vocabulary(const Files& files, const StoredModel& stored,
                           const std::vector<std::string>& names, int64_t rows) {
  for (const std::string& name : names) {
    const std::optional<Vocabulary> found = Vocabulary::read(files, name, stored.special_tokens);
    if (!found) continue;
    if (found->size() == rows || (found->size() == rows + 1 && found->unknown_id() == rows)) {
      return *found;
    }
    fail<FormatError>("{}: it has {} tokens with the unknown one, but {} has weights for {}",
                      found->origin(), found->size(), ctranslate2_weights_file, rows);
  }
  fail<NotFoundError>("{0}: there is no vocabulary: neither {1}.json nor {1}.txt", files.origin(),
                      names.back());
}

void read_translator_vocabularies(const Files& files, StoredModel& stored) {
  const std::string shared = "shared_vocabulary";
  stored.vocabulary =
      read_vocabulary(files, stored, {shared, "target_vocabulary"}, stored.spec.vocabulary_size);
  const std::vector<std::string> scopes = factor_scopes(stored.file);
  for (size_t index = 0; index < scopes.size(); ++index) {
    std::vector names{shared, fmt::format("source_{}_vocabulary", index + 1)};
    if (scopes.size() == 1) names.emplace_back("source_vocabulary");
    const int64_t rows = matrix_shape(stored, scopes[index] + "/weight")[0];
    const bool is_read = rows == stored.spec.vocabulary_size &&
                         stored.vocabulary.origin().starts_with(files.origin(shared));
    stored.source_vocabularies.push_back(is_read ? stored.vocabulary
                                                 : read_vocabulary(files, stored, names, rows));
  }
  stored.vocabulary_map = VocabularyMap::read(files, stored.vocabulary);
}

std::vector<HeadIndex> attention_heads(const ModelFile& file, const ModelSpec& spec) {
  int64_t layer = file.integer("decoder/alignment_layer").value_or(-1);
  if (layer < 0) layer += spec.decoder_layers;
  if (layer < 0 || layer >= spec.decoder_layers) {
    file.reject("decoder/alignment_layer",
                fmt::format("must be one of the decoder's {} layers", spec.decoder_layers));
  }
  const int64_t count = file.integer("decoder/alignment_heads").value_or(1);
  if (count < 0 || count > spec.heads) {
    file.reject("decoder/alignment_heads", fmt::format("must be 0 to {}", spec.heads));
  }
  std::vector<HeadIndex> heads;
  for (int32_t head = 0; head < (count == 0 ? spec.heads : count); ++head) {
    heads.push_back({static_cast<int32_t>(layer), head});
  }
  return heads;
}

std::vector<int32_t> token_ids(const Json& list, int64_t vocabulary_size) {
  std::vector<int32_t> ids = list.as_vector<int32_t>();
  for (const int32_t id : ids) {
    if (id >= 0 && id < vocabulary_size) continue;
    list.reject(
        fmt::format("holds {}, but the model's tokens are 0 to {}", id, vocabulary_size - 1));
  }
  return ids;
}

void read_whisper_settings(StoredModel& stored) {
  const Json& config = stored.config;
  const int64_t size = stored.spec.vocabulary_size;
  stored.multilingual = stored.vocabulary.find("").has_value();
  stored.suppress_ids = token_ids(config["suppress_ids"], size);
  stored.suppress_ids_begin = token_ids(config["suppress_ids_begin"], size);
  stored.language_ids = token_ids(config["lang_ids"], size);
  for (const Json& entry : config["alignment_heads"].elements()) {
    const std::vector<int32_t> pair = entry.as_vector<int32_t>();
    if (pair.size() != 2) entry.reject("must hold pairs of a layer and a head");
    stored.alignment_heads.push_back({pair[0], pair[1]});
  }
}

}  // namespace

StoredModel open_model(const Files& files) {
  StoredModel stored{.file = read_model_file(files), .config = files.json("config.json")};
  stored.kind = kind_of(stored.file);
  stored.spec = describe(stored);
  stored.weight_type = weight_type_of(stored.file);
  read_settings(files, stored);
  if (stored.kind == Kind::translator) {
    read_translator_vocabularies(files, stored);
    stored.attention_heads = attention_heads(stored.file, stored.spec);
  } else {
    stored.vocabulary = read_vocabulary(files, stored, {"vocabulary"}, stored.spec.vocabulary_size);
  }
  if (stored.kind == Kind::whisper) read_whisper_settings(stored);
  platform::release_free_heap();  // parsing a vocabulary takes several times what is kept
  return stored;
}

}  // namespace treadle::ctranslate2
