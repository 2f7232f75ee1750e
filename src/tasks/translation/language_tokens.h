#pragma once

#include <optional>
#include <string>

#include "treadle/tokenizer.h"

namespace treadle {

// The tokens of a tokenizer that puts a language beside each text: M2M-100's "__de__", NLLB's
// "deu_Latn" or mBART's "de_DE".
class LanguageTokens {
 public:
  enum class Form : uint8_t { none, m2m, nllb, mbart };

  // Nothing for any other tokenizer.
  static std::optional<LanguageTokens> of(const Tokenizer& tokenizer);

  bool are_mbarts() const { return form_ == Form::mbart; }
  // Whether a text starts with its language, or else ends with it.
  bool lead() const { return lead_; }
  bool has(int32_t id) const;
  // The tokenizer's own target language, if that isn't its source language.
  std::optional<int32_t> usual_target() const;
  // By its token, its code or its English name. An ArgumentError lists those that there are.
  int32_t find(const std::string& language) const;

 private:
  LanguageTokens(Tokenizer tokenizer, Form form, bool lead);

  Tokenizer tokenizer_;
  Form form_;
  bool lead_;
};

}  // namespace treadle
