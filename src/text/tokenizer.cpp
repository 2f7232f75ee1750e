#include "treadle/tokenizer.h"

#include <algorithm>

#include "core/errors.h"
#include "core/platform/memory.h"
#include "core/profile/events.h"
#include "formats/hub.h"
#include "text/stream_decoder.h"
#include "text/tokenizers/pipeline.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using tokenizers::Word;

// Keeps every offset into a text, also once it is normalized, within 32 bits.
constexpr size_t max_text_bytes = size_t{128} << 20;

void append_ids(const tokenizers::Pipeline& pipeline, std::string_view text, bool target,
                std::vector<int32_t>& ids) {
  const tokenizers::Segmenter& segment =
      target && pipeline.target_segmenter ? pipeline.target_segmenter : pipeline.segmenter;
  const auto split = [&](Word part) {
    split_words(part, pipeline.splitters, [&](Word word) { segment(word.text, ids); });
  };
  pipeline.added_tokens.extract({text, true}, /*normalized=*/false, ids, [&](Word part) {
    const std::string normal = tokenizers::normalize(part.text, pipeline.normalizers);
    pipeline.added_tokens.extract({normal, part.starts_input}, /*normalized=*/true, ids, split);
  });
}

}  // namespace

Tokenizer::Tokenizer(const std::string& model)
    : impl_(std::make_shared<const Impl>(
          Impl{tokenizers::load_pipeline(locate_model(model, ModelFiles::tokenizer))})) {
  platform::release_free_heap();  // parsing took several times what the tokenizer keeps
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > max_text_bytes) {
    fail<ArgumentError>("the text has {} bytes, and the limit is {}; encode it in parts",
                        text.size(), max_text_bytes);
  }
  const profile::Stage stage("tokenize");
  check_utf8(text, "the text");
  tokenizers::Frame frame;
  if (options.add_special_tokens) {
    frame = options.target ? impl_->target_frame.value_or(impl_->frame) : impl_->frame;
  }
  const int64_t frame_size = std::ssize(frame.before) + std::ssize(frame.after);
  if (options.max_tokens && *options.max_tokens < frame_size) {
    fail<ArgumentError>("max_tokens is {}, but must be at least {}, the number of special tokens",
                        *options.max_tokens, frame_size);
  }
  std::vector<int32_t> ids = frame.before;
  append_ids(*impl_, text, options.target, ids);
  if (options.max_tokens) {
    ids.resize(std::min(std::ssize(ids), *options.max_tokens - std::ssize(frame.after)));
  }
  ids.insert(ids.end(), frame.after.begin(), frame.after.end());
  return ids;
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
