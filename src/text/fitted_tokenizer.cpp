#include "text/fitted_tokenizer.h"

#include <algorithm>
#include <optional>

#include "core/errors.h"
#include "core/platform/memory.h"
#include "formats/model_folder.h"
#include "text/tokenizers/families.h"
#include "text/tokenizers/sentencepiece_model.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using namespace tokenizers;

// The SentencePiece models of the source and of the target.
using PieceFiles = std::pair<fs::path, fs::path>;

bool exists_in(const fs::path& folder, std::string_view name) {
  std::error_code ignored;
  return fs::exists(folder / name, ignored);
}

bool has_transformers_files(const fs::path& folder) {
  return std::ranges::any_of(vocabulary_files(), [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(names, [&](const auto& name) { return exists_in(folder, name); });
  });
}

// Transformers' older files say which special tokens they add only by their names. A translator's
// config says that itself, so its files are taken as bare unless something describes them.
bool is_described(const fs::path& folder, bool translates) {
  if (!has_transformers_files(folder)) return false;
  return !translates || exists_in(folder, "tokenizer.json") ||
         exists_in(folder, "tokenizer_config.json") || exists_in(folder, "vocab.json");
}

std::optional<PieceFiles> find_piece_files(const fs::path& location, bool translates) {
  std::error_code ignored;
  if (fs::is_regular_file(location, ignored)) return PieceFiles{location, location};
  if (is_described(location, translates)) return std::nullopt;
  for (const std::string ending : {".spm", ".model"}) {
    if (exists_in(location, "source" + ending) && exists_in(location, "target" + ending)) {
      return PieceFiles{location / ("source" + ending), location / ("target" + ending)};
    }
  }
  for (const char* name :
       {"sentencepiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"}) {
    if (exists_in(location, name)) return PieceFiles{location / name, location / name};
  }
  return std::nullopt;
}

void require_overlap(const fs::path& location, int64_t shared, int64_t own,
                     const Vocabulary& model) {
  if (2 * shared >= std::min<int64_t>(own, model.size())) return;
  fail<ArgumentError>(
      "{}: this isn't the model's tokenizer: only {} of its {} tokens are among the {} in {}",
      location.string(), shared, own, model.size(), model.origin());
}

void check_pieces(const fs::path& path, const ModelTokens& tokens) {
  const SentencePieceModel model = SentencePieceModel::read(path);
  const auto shared = std::ranges::count_if(model.pieces, [&](const auto& piece) {
    return tokens.source.vocabulary->find(piece.text) != no_id;
  });
  require_overlap(path, shared, std::ssize(model.pieces), *tokens.source.vocabulary);
}

// Encoding and decoding share the added tokens, so only those with one id on both sides can stay.
void keep_common_tokens(Pipeline& pipeline, const ModelTokens& tokens) {
  const auto is_common = [&](const std::string& token) {
    const int32_t id = tokens.source.vocabulary->find(token);
    return id != no_id && id == tokens.target.vocabulary->find(token);
  };
  pipeline.added_tokens =
      pipeline.added_tokens.renumbered(*tokens.source.vocabulary, pipeline.normalizers, is_common);
}

std::string token_of(const ModelTokens::Side& side, int32_t id) {
  return std::string(side.vocabulary->token(id).value_or(""));
}

Pipeline from_pieces(const PieceFiles& files, const ModelTokens& tokens) {
  check_pieces(files.first, tokens);
  const ModelTokens::Side& source = tokens.source;
  const ModelTokens::Side& target = tokens.target;
  Pipeline pipeline{.vocabulary = source.vocabulary, .target_vocabulary = target.vocabulary};
  pipeline.segmenter =
      marian_segmenter(files.first, source.vocabulary, token_of(source, source.unknown_id));
  pipeline.target_segmenter =
      marian_segmenter(files.second, target.vocabulary, token_of(target, target.unknown_id));
  std::vector<AddedToken> special;
  for (const int32_t id : {target.unknown_id, target.begin_id, target.end_id}) {
    special.push_back({.content = token_of(target, id)});
  }
  pipeline.added_tokens = AddedTokens(special, *target.vocabulary, {}, /*match_special=*/true);
  keep_common_tokens(pipeline, tokens);
  if (!tokens.translates && source.begin_id != source.unknown_id) {
    pipeline.frame.before = {source.begin_id};
  }
  pipeline.decoders = {byte_fallback_decoder(),
                       piece_replacer(literal_pattern(std::string(space_sign)), " "),
                       start_stripper(" ", 1)};
  return pipeline;
}

// The model's id for each of a tokenizer's.
class Renumbering {
 public:
  Renumbering(const Vocabulary& listed, const AddedTokens& added, const ModelTokens::Side& side)
      : ids_(std::max(listed.size(), added.vocabulary().size()), side.unknown_id) {
    for (int32_t id = 0; id < std::ssize(ids_); ++id) {
      const auto token =
          added.vocabulary().token(id) ? added.vocabulary().token(id) : listed.token(id);
      if (!token) continue;
      const int32_t found =
          side.vocabulary->token(id) == token ? id : side.vocabulary->find(*token);
      if (found != no_id) ids_[id] = found;
      own += 1;
      shared += found != no_id ? 1 : 0;
      changes = changes || found != id;
    }
  }

  void apply(std::span<int32_t> ids) const {
    for (int32_t& id : ids) id = id >= 0 && id < std::ssize(ids_) ? ids_[id] : id;
  }
  void apply(Frame& frame) const {
    apply(frame.before);
    apply(frame.after);
    for (tokenizers::PairPart& part : frame.pair) apply({&part.id, 1});
  }
  Segmenter after(Segmenter segment) const {
    return [*this, segment = std::move(segment)](std::string_view word, std::vector<int32_t>& ids) {
      const size_t earlier = ids.size();
      segment(word, ids);
      apply(std::span(ids).subspan(earlier));
    };
  }

  int64_t own = 0;     // tokens
  int64_t shared = 0;  // those that the model has
  bool changes = false;

 private:
  std::vector<int32_t> ids_;
};

void renumber(Pipeline& pipeline, const fs::path& folder, const ModelTokens& tokens) {
  const Renumbering source(*pipeline.vocabulary, pipeline.added_tokens, tokens.source);
  const Renumbering target(*pipeline.output_vocabulary(), pipeline.added_tokens, tokens.target);
  require_overlap(folder, source.shared, source.own, *tokens.source.vocabulary);
  if (!source.changes && !target.changes) return;
  pipeline.target_segmenter =
      target.after(pipeline.target_segmenter ? pipeline.target_segmenter : pipeline.segmenter);
  pipeline.segmenter = source.after(pipeline.segmenter);
  if (pipeline.target_frame) target.apply(*pipeline.target_frame);
  source.apply(pipeline.frame);
  target.apply({&pipeline.prompt_start_id, 1});
  target.apply({&pipeline.prompt_end_id, 1});
  keep_common_tokens(pipeline, tokens);
  pipeline.vocabulary = tokens.source.vocabulary;
  pipeline.target_vocabulary = tokens.target.vocabulary;
}

// A tokenizer may add these itself.
void frame_source(Frame& frame, const ModelTokens& tokens) {
  if (tokens.add_begin && std::ranges::count(frame.before, tokens.source.begin_id) == 0) {
    frame.before.insert(frame.before.begin(), tokens.source.begin_id);
  }
  if (tokens.add_end && std::ranges::count(frame.after, tokens.source.end_id) == 0) {
    frame.after.push_back(tokens.source.end_id);
  }
}

}  // namespace

bool has_tokenizer_files(const fs::path& folder) {
  return has_transformers_files(folder) || has_bare_pieces(folder, /*translates=*/true);
}

bool has_bare_pieces(const fs::path& location, bool translates) {
  return find_piece_files(location, translates).has_value();
}

Tokenizer ModelTokens::fit(const fs::path& location) const {
  const auto pieces = find_piece_files(location, translates);
  Pipeline pipeline = pieces ? from_pieces(*pieces, *this) : load_pipeline(location);
  if (translates && !pipeline.target_frame) pipeline.target_frame = pipeline.frame;
  if (!pieces) renumber(pipeline, location, *this);
  // A target that is scored ends with the end token, whatever the source does.
  if (pipeline.target_frame && pipeline.target_frame->after.empty()) {
    pipeline.target_frame->after = {target.end_id};
  }
  frame_source(pipeline.frame, *this);
  platform::release_free_heap();
  return Tokenizer(std::make_shared<const Tokenizer::Impl>(Tokenizer::Impl{std::move(pipeline)}));
}

}  // namespace treadle
