#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "nn/layers.h"

namespace treadle {

// What turns an encoder's states into sentence embeddings, as a model's Sentence Transformers files
// describe it. Without those files it is the mean over tokens.
class SentenceHead {
 public:
  SentenceHead(const std::filesystem::path& folder, int64_t model_width, Device device = {});

  int64_t width() const { return width_; }
  // The files' limit on tokens, and whether they lower the text's case first.
  std::optional<int64_t> max_tokens() const { return max_tokens_; }
  bool lowercase() const { return lowercase_; }
  // What goes before each text: their default prompt.
  const std::string& prompt() const { return prompt_; }

  // One row for each run of `lengths` rows.
  Tensor operator()(const Tensor& states, std::span<const int64_t> lengths) const;

 private:
  // A dense layer, or without one a normalization to unit length.
  struct Stage {
    std::optional<Linear> dense;
    Activation activation = Activation::none;
  };

  void add_dense(const std::filesystem::path& folder, Device device);

  std::vector<Pooling> poolings_{Pooling::mean};  // side by side
  std::vector<Stage> stages_;
  int64_t width_;
  std::optional<int64_t> max_tokens_;
  bool lowercase_ = false;
  std::string prompt_;
};

}  // namespace treadle
