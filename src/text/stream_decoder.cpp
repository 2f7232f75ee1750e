#include "text/stream_decoder.h"

#include <utility>

#include "text/tokenizers/growth.h"
#include "text/tokenizers/pipeline.h"
#include "text/unicode.h"

namespace treadle {

struct StreamDecoder::State {
  std::shared_ptr<const tokenizers::Pipeline> pipeline;
  DecodeOptions options;
  std::vector<tokenizers::Decoder> decoders = pipeline->decoders;
  bool started = false;
  bool in_prompt = false;
  std::string text;          // ready to be returned
  std::string context_tail;  // the end of the context's text, which the decoders still hold
  // What the first stage was given, and what all have passed on. An empty piece counts too.
  size_t given = 0;
  size_t made = 0;

  bool skips(int32_t id) {
    if (!options.skip_special_tokens) return false;
    if (!std::exchange(started, true)) in_prompt = id >= 0 && id == pipeline->prompt_start_id;
    if (id == pipeline->prompt_end_id) in_prompt = false;
    return in_prompt || pipeline->added_tokens.is_special(id);
  }

  // A null piece is the end.
  void feed(size_t stage, const std::string_view* piece) {
    if (stage == decoders.size()) {
      if (piece != nullptr) text += *piece;
      return;
    }
    if (stage == 0 && piece != nullptr) given += piece->size() + 1;
    decoders[stage](piece, [&](std::string_view output) {
      made += output.size() + 1;
      if (made > given) tokenizers::check_growth(made / decoders.size(), given);
      feed(stage + 1, &output);
    });
    if (piece == nullptr) feed(stage + 1, nullptr);
  }

  // Leaves out the context's tail, as far as later tokens have left it unchanged.
  std::string take_text() {
    size_t shared = 0;
    while (shared < text.size() && shared < context_tail.size()) {
      const size_t size = first_character(std::string_view(text).substr(shared)).size;
      if (text.compare(shared, size, context_tail, shared, size) != 0) break;
      shared += size;
    }
    context_tail.erase(0, shared < text.size() ? std::string::npos : shared);
    text.erase(0, shared);
    return std::exchange(text, {});
  }
};

StreamDecoder::StreamDecoder(Tokenizer tokenizer, std::span<const int32_t> context,
                             const DecodeOptions& options)
    : state_(std::make_unique<State>(State{std::move(tokenizer.impl_), options})) {
  if (context.empty()) return;
  for (const int32_t id : context) push(id);
  State ended = *state_;
  ended.feed(0, nullptr);
  state_->context_tail = std::move(ended.text);
}

StreamDecoder::StreamDecoder(StreamDecoder&& other) noexcept = default;
StreamDecoder& StreamDecoder::operator=(StreamDecoder&& other) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::push(int32_t id) {
  if (state_->skips(id)) return {};
  if (const auto token = state_->pipeline->token(id)) state_->feed(0, &*token);
  return state_->take_text();
}

std::string StreamDecoder::flush() {
  state_->feed(0, nullptr);
  return state_->take_text();
}

}  // namespace treadle
