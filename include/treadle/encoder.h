#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treadle/options.h"
#include "treadle/tensor.h"
#include "treadle/tokenizer.h"

#pragma GCC visibility push(default)
namespace treadle {

struct Classification {
  std::string label;  // the one with the highest score
  float score = 0;
  // These have one value for each of the model's labels.
  std::vector<float> scores;
  std::vector<float> logits;
};

struct Relevance {
  size_t index = 0;  // among the documents that were given
  float score = 0;
};

// Runs an encoder-only model. Safe to share between threads.
class Encoder {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Encoder(const std::string& model, const ModelOptions& options = {},
                   const Monitor& monitor = {});

  // float32, [texts, width], pooled and normalized as the model's Sentence Transformers files say,
  // or else the mean over tokens. A text that is too long for the model is cut, with a warning.
  Tensor embed(const std::vector<std::string>& texts, const Monitor& monitor = {}) const;

  Tokenizer tokenizer() const;
  // The last layer's output: float32, [tokens, model width].
  Tensor hidden_states(std::span<const int32_t> token_ids) const;

  // Empty if the model has no head for sequence classification.
  const std::vector<std::string>& labels() const;
  // Scores are probabilities, unless the model is for regression or names another activation.
  std::vector<Classification> classify(const std::vector<std::string>& texts,
                                       const Monitor& monitor = {}) const;
  // Each text along with a second one, such as a premise's hypothesis or a query's document.
  std::vector<Classification> classify_pairs(const std::vector<std::string>& texts,
                                             const std::vector<std::string>& pairs,
                                             const Monitor& monitor = {}) const;
  // All the documents, the most relevant first, by a cross-encoder with one label.
  std::vector<Relevance> rerank(const std::string& query, const std::vector<std::string>& documents,
                                const Monitor& monitor = {}) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
