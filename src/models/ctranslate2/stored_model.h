#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/ctranslate2/model_file.h"
#include "models/ctranslate2/vocabulary.h"
#include "models/model.h"

namespace treadle::ctranslate2 {

// Which of CTranslate2's specs a file follows.
enum class Kind : uint8_t { translator, generator, encoder, whisper, wav2vec2, wav2vec2_bert };

// All that a CTranslate2 model's files say, with its weights still in the file. It is cheap to
// keep, and may be loaded any number of times.
struct StoredModel {
  ModelFile file;
  Json config;  // config.json, or null
  Kind kind = Kind::translator;
  // Its family is the spec's name, such as "TransformerSpec". Its vocabulary size is that of the
  // weights. A vocabulary may have one token more: the unknown one, if its file lacks it.
  ModelSpec spec;
  WeightType weight_type = WeightType::float32;  // of the matrices; int4 for AWQ

  SpecialTokens special_tokens;
  Vocabulary vocabulary;                        // a translator's target vocabulary, or the only one
  std::vector<Vocabulary> source_vocabularies;  // a translator's, one for each factor
  std::optional<VocabularyMap> vocabulary_map;

  // For a translator.
  bool add_source_begin = false;
  bool add_source_end = false;
  std::optional<std::string> decoder_start_token;  // with none, the caller's prefix starts with it
  std::vector<HeadIndex> attention_heads;  // their mean is the attention that results report

  // For Whisper. All are checked against the model's sizes, but `alignment_heads` only by form.
  bool multilingual = false;
  std::vector<int32_t> suppress_ids;
  std::vector<int32_t> suppress_ids_begin;
  std::vector<int32_t> language_ids;
  std::vector<HeadIndex> alignment_heads;  // in the config's order
};

// Throws NotFoundError for a missing file, FormatError for a damaged one, and UnsupportedError for
// a spec or a revision that is too new.
StoredModel open_model(const Files& files);

}  // namespace treadle::ctranslate2
