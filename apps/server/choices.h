#pragma once

// What text and chat completions share: several choices run side by side, and come whole or in
// events.

#include <span>

#include "body.h"
#include "call.h"

namespace treadle::server {

// What a choice has added. Its tokens are there if log-probabilities were asked for.
struct Progress {
  size_t index = 0;
  size_t offset = 0;  // in characters, of the first token in the choice's text
  std::string text;
  std::span<const StreamedToken> tokens;
  bool is_first = false;
  JsonText finish_reason;  // null until the end
};

// How a route writes its answers.
struct Dialect {
  std::string_view id_prefix;
  std::string_view object;
  std::string_view event_object;
  // The members of a choice that hold its text.
  std::function<Members(const Progress& progress, bool is_event)> text;
  std::function<JsonText(const Progress& progress)> log_probs;
};

class Completion {
 public:
  // Reads the fields that both routes have.
  Completion(Call& call, Body& body);

  const Generator& generator() const { return lease_.as<Generator>(); }
  int choices_per_prompt() const { return per_prompt_; }
  // With this many of the likeliest tokens for each place.
  void ask_for_log_probs(int top);
  // Refuses text that isn't worth tokenizing.
  void check_text_size(size_t bytes, std::string_view param) const;
  // Makes `n` choices for each prompt. `param` is the field that they came from.
  void answer(const std::vector<std::vector<int32_t>>& prompts, std::string_view param,
              const Dialect& dialect);

 private:
  struct Choice;
  std::vector<Choice> start(const std::vector<std::vector<int32_t>>& prompts,
                            std::string_view param) const;
  JsonText usage_of(const std::vector<Choice>& choices);

  Call& call_;
  Lease lease_;
  DecodingOptions decoding_;
  int per_prompt_;
  bool streams_;
  bool streams_usage_;
};

// Tokens' texts as they would be after a word, so with any space that they begin with.
class TokenTexts {
 public:
  explicit TokenTexts(Tokenizer tokenizer);
  std::string operator()(int32_t id) const;

 private:
  Tokenizer tokenizer_;
  std::vector<int32_t> word_;
};

}  // namespace treadle::server
