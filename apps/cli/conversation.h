#pragma once

#include <optional>
#include <string>
#include <vector>

#include "treadle/generator.h"

namespace treadle::cli {

// A chat's messages: as many of the last turns as leave room for an answer in the model's context.
class Conversation {
 public:
  // A template that can't be used is an error here, before anyone types.
  Conversation(const Generator& generator, const std::optional<std::string>& system,
               ChatOptions options, std::optional<int> max_new_tokens);

  // Returns false, with a warning and no change, if the message alone is too long.
  bool ask(const std::string& text);
  void answer(std::string text) { messages_.push_back({"assistant", std::move(text)}); }
  const std::vector<Message>& messages() const { return messages_; }

 private:
  int64_t length_of(const std::vector<Message>& messages) const;

  Tokenizer tokenizer_;
  ChatOptions options_;
  int64_t context_;
  int64_t room_;  // for an answer
  std::vector<Message> messages_;
  int64_t first_turn_ = 0;
};

}  // namespace treadle::cli
