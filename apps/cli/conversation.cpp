#include "conversation.h"

#include <algorithm>

#include "core/log.h"

namespace treadle::cli {

Conversation::Conversation(const Generator& generator, const std::optional<std::string>& system,
                           ChatOptions options, std::optional<int> max_new_tokens)
    : tokenizer_(generator.tokenizer()),
      options_(std::move(options)),
      context_(generator.context_length()),
      room_(std::min<int64_t>(max_new_tokens.value_or(1024), context_ / 4)) {
  if (system) messages_.push_back({"system", *system});
  first_turn_ = std::ssize(messages_);
  std::vector<Message> trial = messages_;
  trial.push_back({"user", "Hello"});
  length_of(trial);
}

int64_t Conversation::length_of(const std::vector<Message>& messages) const {
  return std::ssize(tokenizer_.encode_chat(messages, options_));
}

bool Conversation::ask(const std::string& text) {
  std::vector<Message> kept = messages_;
  kept.push_back({"user", text});
  while (std::ssize(kept) > first_turn_ + 1 && length_of(kept) + room_ > context_) {
    kept.erase(kept.begin() + first_turn_, kept.begin() + first_turn_ + 2);
  }
  if (const int64_t length = length_of(kept); length >= context_) {
    warn("a message was left out: it makes {} tokens, and the model's context is {}", length,
         context_);
    return false;
  }
  if (kept.size() <= messages_.size()) {
    warn("the chat fills the model's context; its oldest turns are forgotten");
  }
  messages_ = std::move(kept);
  return true;
}

}  // namespace treadle::cli
