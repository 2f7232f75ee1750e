#include <sentencepiece_processor.h>

#include <mutex>
#include <optional>
#include <set>

#include "core/errors.h"
#include "core/platform/files.h"
#include "text/tokenizers/families.h"
#include "text/tokenizers/sentencepiece_model.h"
#include "text/tokenizers/unigram.h"

namespace treadle::tokenizers {
namespace {

// Nothing for a model that needs more than a plain Unigram search.
std::optional<Unigram<float>> plain_unigram(const SentencePieceModel& model,
                                            const std::string& origin) {
  using Kind = SentencePieceModel::Kind;
  if (!model.is_unigram) return std::nullopt;
  Vocabulary vocabulary(origin);
  std::vector<float> scores;
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    if (piece.kind == Kind::unknown || piece.kind == Kind::control) continue;
    if (piece.kind != Kind::normal) return std::nullopt;
    vocabulary.append(piece.text);
    scores.push_back(piece.score);
  }
  return Unigram<float>(vocabulary, std::move(scores), no_id);
}

// Cuts text into pieces with SentencePiece. The file is checked at once, but its tables are built
// on first use: that is slow, and translating never encodes the target side.
class PieceCutter {
 public:
  explicit PieceCutter(const std::filesystem::path& path) : origin_(path.string()) {
    SentencePieceModel::read(path);
    model_ = platform::read_file(path, Json::max_file_bytes);
  }

  std::vector<std::string> cut(std::string_view text) {
    {
      const std::scoped_lock lock(mutex_);
      if (!loaded_) load();
    }
    std::vector<std::string> pieces;
    check(processor_.Encode(text, &pieces));
    if (!unigram_) return pieces;
    // Versions of SentencePiece settle ties, as between "0 00" and "00 0", differently. Cutting the
    // normalized text again, as version 0.2.3 does, gives the same ids whichever is installed.
    std::string normalized;
    for (const std::string& piece : pieces) normalized += piece;
    const std::vector<std::string_view> settled = unigram_->cut(normalized);
    return {settled.begin(), settled.end()};
  }

 private:
  void load() {
    check(processor_.LoadFromSerializedProto(model_));
    unigram_ = plain_unigram(SentencePieceModel::parse(model_, origin_), origin_);
    loaded_ = true;
  }

  void check(const sentencepiece::util::Status& status) const {
    if (!status.ok()) fail<FormatError>("{}: {}", origin_, status.ToString());
  }

  std::string origin_;
  std::string model_;
  std::mutex mutex_;
  bool loaded_ = false;
  sentencepiece::SentencePieceProcessor processor_;
  std::optional<Unigram<float>> unigram_;
};

// A special token is followed by one space, in place of those that the next pieces start with.
Decoder special_token_spacer(std::set<std::string, std::less<>> special_tokens) {
  return [special_tokens = std::move(special_tokens), after_special = false](
             const std::string_view* token, PieceVisitor pass_on) mutable {
    if (token == nullptr) return;
    std::string_view piece = *token;
    if (after_special && piece.starts_with(space_sign)) piece.remove_prefix(space_sign.size());
    if (piece.empty()) return;
    pass_on(piece);
    after_special = special_tokens.contains(piece);
    if (after_special) pass_on(" ");
  };
}

SharedVocabulary read_vocabulary(const std::filesystem::path& path) {
  return std::make_shared<const Vocabulary>(Vocabulary::from_json(Json::read(path)));
}

}  // namespace

// A text may start with the language to translate into, as in ">>fra<< Hello".
Segmenter marian_segmenter(const std::filesystem::path& model, const SharedVocabulary& vocabulary,
                           const std::string& unknown_token) {
  const Segmenter look_up = word_level_segmenter(vocabulary, vocabulary->at(unknown_token));
  return [look_up, cutter = std::make_shared<PieceCutter>(model)](std::string_view text,
                                                                  std::vector<int32_t>& ids) {
    const size_t closing = text.starts_with(">>") ? text.find("<<") : std::string_view::npos;
    if (closing != std::string_view::npos) {
      look_up(text.substr(0, closing + 2), ids);
      text.remove_prefix(closing + 2);
    }
    for (const std::string& piece : cutter->cut(text)) look_up(piece, ids);
  };
}

Pipeline load_marian(Sources& sources) {
  Settings& settings = sources.settings;
  settings.set_default_tokens(
      {{"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}});
  Pipeline pipeline{.vocabulary = read_vocabulary(sources.folder / "vocab.json")};
  if (settings["separate_vocabs"].value_or(false)) {
    pipeline.target_vocabulary = read_vocabulary(sources.folder / "target_vocab.json");
  }
  const std::string unknown = settings.token("unk_token");
  pipeline.segmenter =
      marian_segmenter(sources.folder / "source.spm", pipeline.vocabulary, unknown);
  pipeline.target_segmenter =
      marian_segmenter(sources.folder / "target.spm", pipeline.output_vocabulary(), unknown);
  add_tokens(pipeline, sources);
  pipeline.frame.after = {pipeline.at(settings.token("eos_token"))};

  std::set<std::string, std::less<>> special_tokens;
  for (const AddedToken& token : settings.added_tokens({})) {
    if (token.special) special_tokens.insert(token.content);
  }
  pipeline.decoders = {special_token_spacer(std::move(special_tokens)), byte_fallback_decoder(),
                       piece_replacer(literal_pattern(std::string(space_sign)), " "),
                       text_trimmer()};
  add_space_cleaners(pipeline, sources);
  return pipeline;
}

}  // namespace treadle::tokenizers
