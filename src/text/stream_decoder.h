#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "treadle/tokenizer.h"

namespace treadle {

// Turns tokens into text as they arrive, in amortized constant time each. The pieces, joined, are
// the decoding of the context and the tokens together, less the context's own text.
class StreamDecoder {
 public:
  // `context` is what came before, such as a prompt. It gives no text, but a first token that
  // follows it keeps its leading space.
  explicit StreamDecoder(Tokenizer tokenizer, std::span<const int32_t> context = {},
                         const DecodeOptions& options = {});
  StreamDecoder(StreamDecoder&& other) noexcept;
  StreamDecoder& operator=(StreamDecoder&& other) noexcept;
  ~StreamDecoder();

  // The text that no later token can change, in whole UTF-8 characters. It may be empty.
  std::string push(int32_t id);
  // What was held back. Call it after the last token.
  std::string flush();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace treadle
