#include "treadle/tokenizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/errors.h"
#include "core/platform/memory.h"
#include "core/profile/events.h"
#include "formats/hub.h"
#include "text/stream_decoder.h"
#include "text/tokenizers/pipeline.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using tokenizers::PairPart;
using tokenizers::Word;

constexpr size_t max_text_bytes = size_t{128} << 20;

std::vector<int32_t> ids_of(const tokenizers::Pipeline& pipeline, std::string_view text,
                            bool target) {
  if (text.size() > max_text_bytes) {
    fail<ArgumentError>("the text has {} bytes, and the limit is {}; encode it in parts",
                        text.size(), max_text_bytes);
  }
  const profile::Stage stage("tokenize");
  check_utf8(text, "the text");
  const tokenizers::Segmenter& segment =
      target && pipeline.target_segmenter ? pipeline.target_segmenter : pipeline.segmenter;
  std::vector<int32_t> ids;
  const auto split = [&](Word part) {
    split_words(part, pipeline.splitters, [&](Word word) { segment(word.text, ids); });
  };
  pipeline.added_tokens.extract({text, true}, /*normalized=*/false, ids, [&](Word part) {
    const std::string normal = tokenizers::normalize(part.text, pipeline.normalizers);
    pipeline.added_tokens.extract({normal, part.starts_input}, /*normalized=*/true, ids, split);
  });
  return ids;
}

const tokenizers::Frame& frame_of(const tokenizers::Pipeline& pipeline,
                                  const EncodeOptions& options) {
  return options.target && pipeline.target_frame ? *pipeline.target_frame : pipeline.frame;
}

// How many tokens of text fit beside the special ones.
size_t room_for_text(const EncodeOptions& options, size_t special_tokens) {
  if (!options.max_tokens) return SIZE_MAX;
  if (std::cmp_less(*options.max_tokens, special_tokens)) {
    fail<ArgumentError>("max_tokens is {}, but must be at least {}, the number of special tokens",
                        *options.max_tokens, special_tokens);
  }
  return *options.max_tokens - special_tokens;
}

void truncate(std::vector<int32_t>& ids, size_t count, bool left) {
  if (ids.size() <= count) return;
  if (left) ids.erase(ids.begin(), ids.end() - static_cast<ptrdiff_t>(count));
  ids.resize(count);
}

std::vector<PairPart> pair_template(const tokenizers::Frame& frame, bool with_special_tokens) {
  std::vector<PairPart> parts = frame.pair;
  if (parts.empty()) {
    for (const int32_t id : frame.before) parts.push_back({id});
    for (const PairPart text : {PairPart{PairPart::first_text, 0}, {PairPart::second_text, 1}}) {
      parts.push_back(text);
      for (const int32_t id : frame.after) parts.push_back({id, text.type});
    }
  }
  if (!with_special_tokens) std::erase_if(parts, [](PairPart part) { return part.id >= 0; });
  return parts;
}

}  // namespace

Tokenizer::Tokenizer(const std::string& model)
    : impl_(std::make_shared<const Impl>(
          Impl{tokenizers::load_pipeline(locate_model(model, ModelFiles::tokenizer))})) {
  platform::release_free_heap();  // parsing took several times what the tokenizer keeps
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  static const tokenizers::Frame no_frame;
  const tokenizers::Frame& frame =
      options.add_special_tokens ? frame_of(*impl_, options) : no_frame;
  const size_t room = room_for_text(options, frame.before.size() + frame.after.size());
  std::vector<int32_t> ids = ids_of(*impl_, text, options.target);
  truncate(ids, room, impl_->truncates_left);
  ids.insert(ids.begin(), frame.before.begin(), frame.before.end());
  ids.insert(ids.end(), frame.after.begin(), frame.after.end());
  return ids;
}

TypedTokens Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                   const EncodeOptions& options) const {
  const std::vector<PairPart> parts =
      pair_template(frame_of(*impl_, options), options.add_special_tokens);
  const size_t room = room_for_text(options, parts.size() - 2);
  std::array texts{ids_of(*impl_, first, options.target), ids_of(*impl_, second, options.target)};
  // The shorter text keeps up to half of the room. Of two that are equal, that is the first.
  const size_t shorter = texts[1].size() < texts[0].size() ? 1 : 0;
  truncate(texts[shorter], room / 2, impl_->truncates_left);
  truncate(texts[1 - shorter], room - texts[shorter].size(), impl_->truncates_left);

  TypedTokens tokens;
  for (const PairPart& part : parts) {
    std::span<const int32_t> ids(&part.id, 1);
    if (part.id < 0) ids = texts[part.id == PairPart::first_text ? 0 : 1];
    tokens.ids.insert(tokens.ids.end(), ids.begin(), ids.end());
    tokens.types.resize(tokens.ids.size(), part.type);
  }
  return tokens;
}

std::string Tokenizer::decode(std::span<const int32_t> ids, const DecodeOptions& options) const {
  StreamDecoder decoder(*this, {}, options);
  std::string text;
  for (const int32_t id : ids) text += decoder.push(id);
  return text += decoder.flush();
}

std::optional<int32_t> Tokenizer::token_to_id(std::string_view token) const {
  const int32_t id = impl_->find(token);
  return id == tokenizers::no_id ? std::nullopt : std::optional(id);
}

std::optional<std::string> Tokenizer::id_to_token(int32_t id) const {
  return std::optional<std::string>(impl_->token(id));
}

int64_t Tokenizer::vocabulary_size() const {
  return std::max(impl_->vocabulary->size(), impl_->added_tokens.vocabulary().size());
}

}  // namespace treadle
