#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treadle/options.h"
#include "treadle/tensor.h"

namespace treadle {

// Runs an encoder-only model. Safe to share between threads.
class Encoder {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Encoder(const std::string& model, const ModelOptions& options = {});

  // float32, [texts, width], pooled and normalized as the model's Sentence Transformers files say,
  // or else the mean over tokens. A text that is too long for the model is cut, with a warning.
  Tensor embed(const std::vector<std::string>& texts, const Monitor& monitor = {}) const;

  // The last layer's output: float32, [tokens, model width].
  Tensor hidden_states(std::span<const int32_t> token_ids) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
