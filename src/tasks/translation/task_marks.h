#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/runtime.h"
#include "tasks/translation/language_tokens.h"
#include "treadle/translator.h"

namespace treadle {

// How a model is told its task and its languages.
class TaskMarks {
 public:
  using Tokens = std::vector<int32_t>;

  TaskMarks(const Runtime& runtime, const TranslationOptions& options);

  // What goes before each text: the prompt, T5's "translate English to German: ", MADLAD's
  // "<2de> ", or a multilingual Marian's ">>deu<< ".
  const std::string& prefix() const { return prefix_; }
  // Whether the model drops text when it is given several sentences.
  bool splits_sentences() const { return splits_sentences_; }

  // From what the tokenizer gives, with its special tokens: the encoder's input, and what follows
  // the decoder's start token.
  Tokens source(Tokens encoded) const;
  Tokens target(Tokens encoded) const;
  int32_t start_token(int32_t usual) const;
  // Makes the target language's token the first of the output, if that is where the model has it.
  void force_language(SearchOptions& search) const;

 private:
  void choose_languages(const Runtime& runtime, const TranslationOptions& options,
                        const LanguageTokens& tokens);

  std::string prefix_;
  bool splits_sentences_ = false;
  std::optional<LanguageTokens> tokens_;
  std::optional<int32_t> source_;
  std::optional<int32_t> target_;
  bool starts_decoder_ = false;  // whether the target language's token does, as in the first mBART
};

// The ">>xx<<" that a text starts with, or nothing.
std::string_view marian_tag(std::string_view text);
// The "xx" of each such token in a vocabulary.
std::vector<std::string> marian_targets(const Tokenizer& tokenizer);

}  // namespace treadle
