#include <fmt/core.h>

#include "text/tokenizers/character_map.h"
#include "text/tokenizers/families.h"
#include "text/tokenizers/sentencepiece_model.h"
#include "text/tokenizers/stages.h"
#include "text/tokenizers/tokenizer_json.h"

namespace treadle::tokenizers {
namespace {

using Kind = SentencePieceModel::Kind;

struct UnigramParts {
  ScoredVocabulary vocabulary;
  std::vector<Normalizer> normalizers;
};

// Of the normalizers in tokenizer.json, only the character map is kept.
UnigramParts read_unigram_parts(const Json& file) {
  UnigramParts parts{read_scored_vocabulary(file["model"])};
  for (const Json& stage : list_stages(file["normalizer"], "normalizers")) {
    if (type_of(stage) == "Precompiled" && parts.normalizers.empty()) {
      parts.normalizers.emplace_back(CharacterMap::from_json(stage));
    }
  }
  return parts;
}

// The vocabulary is `first_tokens`, and then the model's pieces but for the first `skipped`.
UnigramParts read_unigram_parts(const std::filesystem::path& path, Settings& settings,
                                const std::vector<std::string>& first_tokens = {},
                                size_t skipped = 0) {
  const SentencePieceModel model = SentencePieceModel::read(path);
  UnigramParts parts{{std::make_shared<Vocabulary>(path.string())},
                     {CharacterMap(model.character_map, path.string())}};
  for (const std::string& token : first_tokens) parts.vocabulary.append(token);
  for (size_t index = skipped; index < model.pieces.size(); ++index) {
    const SentencePieceModel::Piece& piece = model.pieces[index];
    parts.vocabulary.append(piece.text, piece.score);
    if (piece.kind == Kind::control) settings.add_default_token({.content = piece.text});
  }
  return parts;
}

Pipeline build_unigram(UnigramParts parts, int32_t unknown_id, const Metaspace& metaspace,
                       const Sources& sources) {
  auto& [tokens, scores] = parts.vocabulary;
  Pipeline pipeline{.normalizers = std::move(parts.normalizers),
                    .splitters = {whitespace_splitter(), metaspace_splitter(metaspace)},
                    .segmenter = unigram_segmenter(tokens, std::move(scores), unknown_id),
                    .vocabulary = tokens,
                    .decoders = {metaspace_decoder(metaspace)}};
  add_tokens(pipeline, sources);
  add_space_cleaners(pipeline, sources);
  pipeline.frame.after = {pipeline.at(sources.settings.token("eos_token"))};
  return pipeline;
}

Vocabulary read_bpe_pieces(const std::filesystem::path& path, Settings& settings) {
  Vocabulary vocabulary(path.string());
  const SentencePieceModel model = SentencePieceModel::read(path);
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    vocabulary.append(piece.text);
    if (piece.kind == Kind::control || piece.kind == Kind::user_defined) {
      settings.add_default_token({.content = piece.text, .special = piece.kind == Kind::control});
    }
  }
  return vocabulary;
}

}  // namespace

Pipeline load_t5(Sources& sources) {
  constexpr int32_t unknown_id = 2;
  constexpr int32_t max_extra_ids = 1 << 16;
  Settings& settings = sources.settings;
  settings.set_default_tokens(
      {{"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}});
  const int32_t extra_ids = settings["extra_ids"].value_or(100);
  if (extra_ids < 0 || extra_ids > max_extra_ids) {
    settings["extra_ids"].reject(fmt::format("must be between 0 and {}", max_extra_ids));
  }
  const auto extra_token = [](int32_t index) { return fmt::format("<extra_id_{}>", index); };
  UnigramParts parts;
  if (sources.file.is_null()) {
    parts = read_unigram_parts(sources.folder / "spiece.model", settings);
    for (int32_t index = extra_ids; index-- > 0;) parts.vocabulary.append(extra_token(index));
  } else {
    parts = read_unigram_parts(sources.file);
  }
  for (int32_t index = 0; index < extra_ids; ++index) {
    settings.add_default_token({.content = extra_token(index)});
  }
  return build_unigram(std::move(parts), unknown_id, {}, sources);
}

Pipeline load_xlm_roberta(Sources& sources) {
  constexpr int32_t unknown_id = 3;
  Settings& settings = sources.settings;
  set_roberta_tokens(settings);
  UnigramParts parts;
  if (sources.file.is_null()) {
    // fairseq's four special tokens stand in for SentencePiece's three, so ids are one higher.
    parts = read_unigram_parts(sources.folder / "sentencepiece.bpe.model", settings,
                               {settings.token("bos_token"), settings.token("pad_token"),
                                settings.token("eos_token"), settings.token("unk_token")},
                               /*skipped=*/3);
    parts.vocabulary.append(settings.token("mask_token"));
  } else {
    parts = read_unigram_parts(sources.file);
  }
  const bool leads = settings["add_prefix_space"].value_or(true);
  Pipeline pipeline =
      build_unigram(std::move(parts), unknown_id,
                    {.leading_space = leads ? LeadingSpace::always : LeadingSpace::never}, sources);
  pipeline.frame.before = {pipeline.at(settings.token("bos_token"))};
  return pipeline;
}

Pipeline load_llama(Sources& sources) {
  Settings& settings = sources.settings;
  settings.set_default_tokens(
      {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}});
  const Json model = sources.file["model"];
  const auto vocabulary = std::make_shared<const Vocabulary>(
      model.is_null() ? read_bpe_pieces(sources.folder / "tokenizer.model", settings)
                      : Vocabulary::from_json(model["vocab"]));
  std::vector<Merge> merges =
      model.is_null() ? derive_merges(*vocabulary) : read_merges(model, *vocabulary);

  Metaspace metaspace{.leading_space = LeadingSpace::never, .split = false};
  const bool leads = settings["add_prefix_space"].value_or(true);
  if (leads) {
    const bool legacy = settings["legacy"].value_or(false);
    metaspace.leading_space = legacy ? LeadingSpace::always : LeadingSpace::first;
  }
  Pipeline pipeline{
      .splitters = {metaspace_splitter(metaspace)},
      .segmenter = bpe_segmenter(vocabulary, std::move(merges), {.byte_fallback = true}),
      .vocabulary = vocabulary,
      .decoders = {piece_replacer(literal_pattern(metaspace.sign), " "), byte_fallback_decoder(),
                   start_stripper(" ", leads ? 1 : 0)}};
  add_tokens(pipeline, sources);
  pipeline.frame = configured_frame(pipeline, sources);
  return pipeline;
}

}  // namespace treadle::tokenizers
