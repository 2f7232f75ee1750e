#pragma once

#include <string>

#pragma GCC visibility push(default)
namespace treadle {

// One turn of a chat. Both strings must be UTF-8, and special tokens in them stay plain text.
struct Message {
  std::string role;  // such as "system", "user" or "assistant"
  std::string content;
};

struct ChatOptions {
  // End with the start of the assistant's turn, so that the model answers.
  bool add_generation_prompt = true;
  // A Jinja template to use in place of the model's.
  std::string chat_template;
  // A JSON object of further variables, such as {"enable_thinking": false}. It may be empty.
  std::string variables;
};

}  // namespace treadle
#pragma GCC visibility pop
