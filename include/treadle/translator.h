#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treadle/options.h"
#include "treadle/result.h"
#include "treadle/tensor.h"

namespace treadle {

struct TranslationOptions {
  // Codes such as "de", which become whatever the model needs: T5's task prefix, or a
  // multilingual Marian's target token.
  std::string source_language;
  std::string target_language;
  // Put before each text, in place of what the languages would add: "summarize: ".
  std::string prompt;
  // Translate sentence by sentence with models that were trained on single sentences.
  bool split_sentences = true;
};

// Runs an encoder-decoder model from text to text. Calls from several threads share batches.
class Translator {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Translator(const std::string& model, const ModelOptions& options = {});

  // A blank text gives an empty result. A text that is too long for the model is translated in
  // parts, with a warning.
  std::vector<Result> translate(const std::vector<std::string>& texts,
                                const DecodingOptions& decoding = {},
                                const TranslationOptions& options = {},
                                const Monitor& monitor = {}) const;

  // Scores each target, end token included, as the translation of its source.
  std::vector<Score> score(const std::vector<std::string>& sources,
                           const std::vector<std::string>& targets,
                           const TranslationOptions& options = {},
                           const Monitor& monitor = {}) const;

  // The logits after each of `decoder_ids`, which begin with the decoder's start token: float32,
  // [tokens, vocabulary].
  Tensor logits(std::span<const int32_t> source_ids, std::span<const int32_t> decoder_ids,
                const Monitor& monitor = {}) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
