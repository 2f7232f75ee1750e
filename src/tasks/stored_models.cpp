#include "tasks/stored_models.h"

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "formats/elements.h"
#include "formats/hub.h"
#include "models/ctranslate2/stored_model.h"
#include "text/fitted_tokenizer.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using ctranslate2::Kind;
using ctranslate2::StoredModel;

constexpr int translation_beams = 2;  // as in CTranslate2

// Nothing for a token that the model lacks, or has no weights for.
std::optional<int32_t> find_token(const StoredModel& stored, const std::string& token) {
  const std::optional<int32_t> id = stored.vocabulary.find(token);
  return id < stored.spec.vocabulary_size ? id : std::nullopt;
}

bool starts_from_zeros(const StoredModel& stored) {
  return stored.file.flag("decoder/start_from_zero_embedding", false);
}

// mBART-50 is converted without one, like mBART, but starts from its end token.
std::optional<int32_t> start_token(const StoredModel& stored) {
  if (stored.kind != Kind::translator) return find_token(stored, stored.special_tokens.begin);
  if (stored.decoder_start_token) return stored.vocabulary.id(*stored.decoder_start_token);
  return stored.vocabulary.find("en_XX") ? std::optional(stored.vocabulary.end_id()) : std::nullopt;
}

Json transformers_config(const StoredModel& stored) {
  const auto as_json = [](std::optional<int32_t> id) { return id ? std::to_string(*id) : "null"; };
  const Json heads = stored.config["alignment_heads"];
  return Json::parse(
      fmt::format(R"({{"eos_token_id": {}, "bos_token_id": {}, "is_multilingual": {}, )"
                  R"("alignment_heads": {}}})",
                  as_json(find_token(stored, stored.special_tokens.end)),
                  as_json(start_token(stored)), stored.multilingual,
                  heads.is_null() ? "null" : heads.dump()),
      stored.config.is_null() ? stored.file.origin : stored.config.origin());
}

// The files don't name the family that a translator came from, but its prompts depend on that.
std::string family_of(const StoredModel& stored, bool with_bare_pieces) {
  if (stored.kind != Kind::translator) return stored.spec.family;
  if (stored.file.has("encoder/layer_0/self_attention/relative_attention_bias")) return "t5";
  return starts_from_zeros(stored) || with_bare_pieces ? "marian" : stored.spec.family;
}

// Only Transformers' tokenizers say where the languages of M2M-100, NLLB and mBART go.
void refuse_language_tokens(const StoredModel& stored, const fs::path& location) {
  for (const char* token : {"__en__", "eng_Latn", "en_XX"}) {
    if (stored.kind != Kind::translator || !stored.vocabulary.find(token)) continue;
    fail<ArgumentError>(
        "{}: SentencePiece alone can't give this model its languages, such as {}; name the model "
        "that it was converted from as the tokenizer",
        location.string(), token);
  }
}

void require_plain_text(const StoredModel& stored, const std::string& name) {
  const char* needs = nullptr;
  if (stored.source_vocabularies.size() > 1) needs = "factors with each source token";
  if (stored.kind == Kind::translator && !start_token(stored)) {
    needs = "the token that each output starts from";
  }
  if (needs == nullptr) return;
  fail<UnsupportedError>(
      "{}: the model needs {}, which plain text doesn't give; pass it tokens, through "
      "treadle.compat.ctranslate2 or with ct2-translator's flags",
      name, needs);
}

fs::path locate_tokenizer(const FoundModel& found, const std::string& name,
                          const std::string& chosen) {
  std::error_code ignored;
  if (fs::is_regular_file(chosen, ignored)) {
    // A tokenizer.json goes with the settings beside it.
    const fs::path file = fs::absolute(chosen, ignored);
    return file.filename() == "tokenizer.json" ? file.parent_path() : fs::path(chosen);
  }
  if (!chosen.empty()) return locate_model(chosen, ModelFiles::tokenizer);
  if (!found.folder.empty() && has_tokenizer_files(found.folder)) return found.folder;
  fail<NotFoundError>("{}: {}; name one with --tokenizer (tokenizer= in Python): {}", name,
                      found.folder.empty() ? "no tokenizer is read from files in memory"
                                           : "this CTranslate2 model holds no tokenizer",
                      found.stored->kind != Kind::whisper
                          ? "the model that it was converted from, or its SentencePiece file"
                      : found.stored->multilingual
                          ? "the model that it was converted from, such as "
                            "openai/whisper-tiny"
                          : "openai/whisper-tiny.en");
}

ModelTokens::Side side_of(const ctranslate2::Vocabulary& vocabulary) {
  return {vocabulary.table(), vocabulary.unknown_id(), vocabulary.begin_id(), vocabulary.end_id()};
}

}  // namespace

FoundModel describe_stored(const ctranslate2::Files& files, const fs::path& folder) {
  const auto stored = std::make_shared<const StoredModel>(ctranslate2::open_model(files));
  return {folder, transformers_config(*stored), stored->spec, stored};
}

GenerationConfig stored_generation_config(const FoundModel& found) {
  const StoredModel& stored = *found.stored;
  std::error_code ignored;
  GenerationConfig generation{.json = found.config};
  SearchOptions& options = generation.defaults;
  // Marian's would name the padding token, which the converter takes out.
  if (!found.folder.empty() && fs::exists(found.folder / "generation_config.json", ignored) &&
      !starts_from_zeros(stored)) {
    generation = read_generation_config(found.folder, found.config, found.spec);
  } else {
    if (const auto end = find_token(stored, stored.special_tokens.end)) options.end_tokens = {*end};
    if (stored.kind == Kind::translator) options.beam_size = translation_beams;
    options.suppress_tokens = stored.suppress_ids;
    options.begin_suppress_tokens = stored.suppress_ids_begin;
  }
  options.attention_heads = stored.attention_heads;
  if (stored.kind == Kind::translator || !generation.start_token) {
    generation.start_token = start_token(stored);
  }
  return generation;
}

Tokenizer fit_stored_tokenizer(FoundModel& found, const std::string& name,
                               const std::string& chosen) {
  const StoredModel& stored = *found.stored;
  require_plain_text(stored, name);
  const fs::path location = locate_tokenizer(found, name, chosen);
  std::error_code ignored;
  found.folder = fs::is_directory(location, ignored) ? location : location.parent_path();
  const bool translates = stored.kind == Kind::translator;
  const bool bare = has_bare_pieces(location, translates);
  if (bare) refuse_language_tokens(stored, location);
  found.spec.family = family_of(stored, bare);
  const ModelTokens tokens{
      .source = side_of(translates ? stored.source_vocabularies.front() : stored.vocabulary),
      .target = side_of(stored.vocabulary),
      .translates = translates,
      .add_begin = stored.add_source_begin,
      .add_end = stored.add_source_end || found.spec.family == "t5"};
  return tokens.fit(location);
}

void count_stored_weights(const StoredModel& stored, ModelInfo& info) {
  std::set<const std::byte*> counted;
  for (const auto& [name, variable] : stored.file.variables) {
    if (variable.rank() == 0 || !counted.insert(variable.data()).second) continue;
    info.weight_bytes += std::ssize(bytes_of(variable));
    if (name.ends_with("/weight_scale") || name.ends_with("/weight_zero")) continue;
    const bool is_awq = variable.dtype() == DType::int32;
    info.parameters += variable.element_count() * (is_awq ? 8 : 1);
    const std::string_view dtype = is_awq ? "int4" : name_of(variable.dtype());
    if (std::ranges::count(info.stored_dtypes, dtype) == 0) info.stored_dtypes.emplace_back(dtype);
  }
}

void refuse_stored(const std::string& name, std::string_view action) {
  fail<UnsupportedError>(
      "{} is a CTranslate2 model, which can't {}; use the Transformers checkpoint that it was made "
      "from",
      name, action);
}

}  // namespace treadle
