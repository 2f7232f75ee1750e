#include <fmt/core.h>

#include "text/tokenizers/families.h"
#include "text/tokenizers/sentencepiece_model.h"
#include "text/tokenizers/tokenizer_json.h"
#include "text/tokenizers/unigram_parts.h"

namespace treadle::tokenizers {
namespace {

using Kind = SentencePieceModel::Kind;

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

// Those of the tokens that the vocabulary has.
void mark_special(const std::vector<std::string>& tokens, const UnigramParts& parts,
                  Settings& settings) {
  for (const std::string& token : tokens) {
    if (parts.vocabulary.tokens->find(token) == no_id) continue;
    settings.add_default_token({.content = token});
  }
}

Pipeline build_like_roberta(UnigramParts parts, const Sources& sources) {
  const Settings& settings = sources.settings;
  if (sources.file.is_null()) parts.vocabulary.append(settings.token("mask_token"));
  const bool leads = settings["add_prefix_space"].value_or(true);
  Pipeline pipeline =
      build_unigram(std::move(parts),
                    {.leading_space = leads ? LeadingSpace::always : LeadingSpace::never}, sources);
  pipeline.frame = roberta_frame(pipeline.at(settings.token("bos_token")), pipeline.frame.after[0]);
  return pipeline;
}

}  // namespace

Pipeline load_t5(Sources& sources) {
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
  return build_unigram(std::move(parts), {}, sources);
}

Pipeline load_pegasus(Sources& sources) {
  constexpr int32_t max_offset = 1 << 16;
  Settings& settings = sources.settings;
  settings.set_default_tokens({{"eos_token", "</s>"},
                               {"unk_token", "<unk>"},
                               {"pad_token", "<pad>"},
                               {"mask_token", "<mask_2>"}});
  const int32_t offset = settings["offset"].value_or(103);
  if (offset < 2 || offset > max_offset) {
    settings["offset"].reject(fmt::format("must be between 2 and {}", max_offset));
  }
  std::vector<std::string> first{settings.token("pad_token"), settings.token("eos_token"),
                                 "<mask_1>", settings.token("mask_token")};
  for (int32_t index = 2; index < offset; ++index) first.push_back(fmt::format("<unk_{}>", index));
  UnigramParts parts = sources.file.is_null() ? read_unigram_parts(sources.folder / "spiece.model",
                                                                   settings, first, /*skipped=*/2)
                                              : read_unigram_parts(sources.file);
  mark_special(first, parts, settings);
  add_space_merger(parts, /*trims=*/false);
  return build_unigram(std::move(parts), {}, sources, /*splits_first=*/false);
}

Pipeline load_xlm_roberta(Sources& sources) {
  set_roberta_tokens(sources.settings);
  return build_like_roberta(
      sources.file.is_null() ? read_fairseq_parts(sources) : read_unigram_parts(sources.file),
      sources);
}

Pipeline load_camembert(Sources& sources) {
  Settings& settings = sources.settings;
  set_roberta_tokens(settings);
  const std::vector<std::string> first{"<s>NOTUSED", settings.token("pad_token"), "</s>NOTUSED",
                                       settings.token("unk_token"), "<unk>NOTUSED"};
  UnigramParts parts = sources.file.is_null()
                           ? read_unigram_parts(sources.folder / "sentencepiece.bpe.model",
                                                settings, first, /*skipped=*/1)
                           : read_unigram_parts(sources.file);
  mark_special(first, parts, settings);
  return build_like_roberta(std::move(parts), sources);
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
