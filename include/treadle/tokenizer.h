#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/chat.h"

// Internal: the engine's own, and free to change.
namespace treadle {
class StreamDecoder;
struct ModelTokens;
}  // namespace treadle

#pragma GCC visibility push(default)
namespace treadle {

struct EncodeOptions {
  bool add_special_tokens = true;
  // Encode as the target side of a translation, for models with two vocabularies (Marian).
  bool target = false;
  // Drop the end of the text so that the result, special tokens included, is no longer than this.
  // It is the start that goes if the tokenizer's `truncation_side` is "left".
  std::optional<int64_t> max_tokens;
};

struct TypedTokens {
  std::vector<int32_t> ids;
  std::vector<int32_t> types;  // for BERT, 0 in the first text and 1 in the second
};

struct DecodeOptions {
  bool skip_special_tokens = true;
};

// A model's tokenizer. Immutable, cheap to copy, and safe to share between threads.
class Tokenizer {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Tokenizer(const std::string& model);

  // `text` must be UTF-8.
  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  // Two texts as one input, by the tokenizer's template. `max_tokens` shortens the longer first.
  TypedTokens encode_pair(std::string_view first, std::string_view second,
                          const EncodeOptions& options = {}) const;
  // Always valid UTF-8: bytes that form no character become U+FFFD. Ids that have no token, as in a
  // model whose vocabulary is padded, give no text.
  std::string decode(std::span<const int32_t> ids, const DecodeOptions& options = {}) const;

  // The prompt that the model's chat template makes of `messages`.
  std::string render_chat(const std::vector<Message>& messages,
                          const ChatOptions& options = {}) const;
  // The ids of that prompt. Unlike in `encode`, only the template's own special tokens count: those
  // in the messages and the variables stay plain text.
  std::vector<int32_t> encode_chat(const std::vector<Message>& messages,
                                   const ChatOptions& options = {}) const;

  std::optional<int32_t> token_to_id(std::string_view token) const;
  std::optional<std::string> id_to_token(int32_t id) const;
  int64_t vocabulary_size() const;

 private:
  friend class StreamDecoder;
  friend struct ModelTokens;
  struct Impl;
  explicit Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
