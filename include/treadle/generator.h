#pragma once

#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "treadle/options.h"
#include "treadle/result.h"
#include "treadle/tensor.h"
#include "treadle/tokenizer.h"

#pragma GCC visibility push(default)
namespace treadle {

struct StreamedToken {
  int32_t token_id = 0;
  std::string text;  // what it adds, in whole UTF-8 characters
  float log_prob = 0;
  std::vector<TokenLogProb> top_log_probs;
};

// Text as it is generated. Destroying the stream cancels the rest. For one thread at a time.
class TextStream {
 public:
  // The next piece, in whole UTF-8 characters, or nothing at the end. A search with several
  // hypotheses yields the best one's text in one piece.
  std::optional<std::string> next(const Monitor& monitor = {});
  // Complete once `next` has returned nothing.
  const Result& result() const;
  // Those so far but an end token, under `return_log_probs` and with one beam and hypothesis.
  std::span<const StreamedToken> tokens() const;

  // Internal: the engine's own, and free to change.
  struct Impl;
  explicit TextStream(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

// Runs a decoder-only language model. Calls from several threads share batches.
class Generator {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Generator(const std::string& model, const ModelOptions& options = {},
                     const Monitor& monitor = {});

  // Results hold the new text only. A prompt that leaves no room in the model's context ends with
  // reason `length` and a warning, and the others go on.
  std::vector<Result> generate(const std::vector<std::string>& prompts,
                               const DecodingOptions& decoding = {},
                               const Monitor& monitor = {}) const;
  // The same on a thread of its own, which also calls the callbacks.
  std::future<std::vector<Result>> generate_async(std::vector<std::string> prompts,
                                                  DecodingOptions decoding = {},
                                                  Monitor monitor = {}) const;
  TextStream stream(const std::string& prompt, const DecodingOptions& decoding = {}) const;
  TextStream stream_ids(std::span<const int32_t> prompt,
                        const DecodingOptions& decoding = {}) const;

  // The assistant's next message, by the model's chat template. Unless `reuse_prefix` is false, the
  // cache is kept, so that the next turn reads only what is new.
  Result chat(const std::vector<Message>& messages, const DecodingOptions& decoding = {},
              const ChatOptions& options = {}, const Monitor& monitor = {}) const;
  TextStream stream_chat(const std::vector<Message>& messages, const DecodingOptions& decoding = {},
                         const ChatOptions& options = {}) const;

  Tokenizer tokenizer() const;
  // The most tokens that a prompt and its output may have together.
  int64_t context_length() const;

  // Scores every token of each text but the first. A text that is longer than the model's context
  // is scored in overlapping windows, with a warning.
  std::vector<Score> score(const std::vector<std::string>& texts,
                           const Monitor& monitor = {}) const;

  // float32, [tokens, vocabulary].
  Tensor logits(std::span<const int32_t> token_ids, const Monitor& monitor = {}) const;

  // Frees the model's memory once the calls under way have ended. Until `reload`, which reads its
  // files again, any other call is an ArgumentError. Both affect every copy of this object.
  void unload();
  void reload();
  bool is_loaded() const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
