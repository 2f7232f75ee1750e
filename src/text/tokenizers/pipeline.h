#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "text/tokenizers/added_tokens.h"
#include "text/tokenizers/decoders.h"
#include "text/tokenizers/normalizers.h"
#include "text/tokenizers/segmenters.h"
#include "text/tokenizers/splitters.h"
#include "treadle/tokenizer.h"

namespace treadle {

class ChatTemplate;

namespace tokenizers {

// A special token, or one of two texts, with the type that its tokens get.
struct PairPart {
  static constexpr int32_t first_text = -1;
  static constexpr int32_t second_text = -2;

  int32_t id = first_text;
  int32_t type = 0;
};

// The special tokens that go around a text.
struct Frame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
  std::vector<PairPart> pair;  // if empty, `after` follows each text
};

Frame bert_frame(int32_t start, int32_t separator);
Frame roberta_frame(int32_t start, int32_t separator);

// A tokenizer, whichever files it came from. The members are in the order in which text meets them.
struct Pipeline {
  std::shared_ptr<const ChatTemplate> chat_template;  // null without Transformers' files
  AddedTokens added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  Segmenter segmenter;
  Segmenter target_segmenter;  // empty if both sides of a translation are encoded alike
  Frame frame;
  std::optional<Frame> target_frame;  // if it differs
  bool truncates_left = false;

  SharedVocabulary vocabulary;
  SharedVocabulary target_vocabulary;  // null if both sides share one

  // Ids that start with the first of these hold a prompt up to the second, which is skipped along
  // with the special tokens.
  int32_t prompt_start_id = no_id;
  int32_t prompt_end_id = no_id;
  std::vector<Decoder> decoders;

  const SharedVocabulary& output_vocabulary() const {
    return target_vocabulary ? target_vocabulary : vocabulary;
  }
  // The token that `id` decodes to.
  std::optional<std::string_view> token(int32_t id) const {
    if (const auto added = added_tokens.vocabulary().token(id)) return added;
    return output_vocabulary()->token(id);
  }
  // `no_id` if there is no such token.
  int32_t find(std::string_view token) const {
    const int32_t id = added_tokens.vocabulary().find(token);
    return id != no_id ? id : vocabulary->find(token);
  }
  // A FormatError if there is no such token.
  int32_t at(std::string_view token) const {
    const int32_t id = find(token);
    return id != no_id ? id : vocabulary->at(token);
  }
};

Pipeline load_pipeline(const std::filesystem::path& folder);

}  // namespace tokenizers

struct Tokenizer::Impl : tokenizers::Pipeline {};

}  // namespace treadle
