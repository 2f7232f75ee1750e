#include "text/tokenizers/unigram_parts.h"

#include "text/tokenizers/character_map.h"
#include "text/tokenizers/sentencepiece_model.h"
#include "text/tokenizers/stages.h"
#include "text/unicode.h"

namespace treadle::tokenizers {

UnigramParts read_unigram_parts(const Json& file) {
  UnigramParts parts{read_scored_vocabulary(file["model"])};
  for (const Json& stage : list_stages(file["normalizer"], "normalizers")) {
    if (type_of(stage) == "Precompiled" && parts.normalizers.empty()) {
      parts.normalizers.emplace_back(CharacterMap::from_json(stage));
    }
  }
  return parts;
}

UnigramParts read_unigram_parts(const std::filesystem::path& path, Settings& settings,
                                const std::vector<std::string>& first_tokens, size_t skipped) {
  const SentencePieceModel model = SentencePieceModel::read(path);
  UnigramParts parts{{std::make_shared<Vocabulary>(path.string())},
                     {CharacterMap(model.character_map, path.string())}};
  for (const std::string& token : first_tokens) parts.vocabulary.append(token);
  for (size_t index = skipped; index < model.pieces.size(); ++index) {
    const SentencePieceModel::Piece& piece = model.pieces[index];
    parts.vocabulary.append(piece.text, piece.score);
    if (piece.kind == SentencePieceModel::Kind::control) {
      settings.add_default_token({.content = piece.text});
    }
  }
  return parts;
}

UnigramParts read_fairseq_parts(Sources& sources) {
  Settings& settings = sources.settings;
  return read_unigram_parts(sources.folder / "sentencepiece.bpe.model", settings,
                            {settings.token("bos_token"), settings.token("pad_token"),
                             settings.token("eos_token"), settings.token("unk_token")},
                            /*skipped=*/3);
}

void add_space_merger(UnigramParts& parts, bool trims) {
  parts.normalizers.emplace_back([trims](std::string_view text) {
    std::string merged;
    for (const char byte : trims ? trim_end(text) : text) {
      if (byte != ' ' || !merged.ends_with(' ')) merged += byte;
    }
    return merged;
  });
}

Pipeline build_unigram(UnigramParts parts, const Metaspace& metaspace, const Sources& sources,
                       bool splits_first) {
  auto& [tokens, scores] = parts.vocabulary;
  const int32_t unknown_id = tokens->find(sources.settings.token("unk_token"));
  Pipeline pipeline{.normalizers = std::move(parts.normalizers),
                    .splitters = {metaspace_splitter(metaspace)},
                    .segmenter = unigram_segmenter(tokens, std::move(scores), unknown_id),
                    .vocabulary = tokens,
                    .decoders = {metaspace_decoder(metaspace)}};
  if (splits_first) pipeline.splitters.insert(pipeline.splitters.begin(), whitespace_splitter());
  add_tokens(pipeline, sources);
  add_space_cleaners(pipeline, sources);
  pipeline.frame.after = {pipeline.at(sources.settings.token("eos_token"))};
  return pipeline;
}

}  // namespace treadle::tokenizers
