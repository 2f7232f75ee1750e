#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

struct LoraOptions {
  std::optional<int> rank;        // 8
  std::optional<double> alpha;    // 8; the update is scaled by alpha / rank
  std::optional<double> dropout;  // 0; of the update's input, while training
  // Modules by the last parts of their names, such as "q_proj", or the one word "all-linear". By
  // default they are the family's usual ones.
  std::vector<std::string> targets;

  // A saved adapter to go on from, which brings its own values for the options above.
  std::string adapter;
  // Of the frozen weights. Here auto is float32, or a converted model's own type.
  std::string compute_type = "auto";
  // As in ModelOptions. The parameters, logits and losses lie there. Tokens and weights may lie
  // there or on the CPU, which saves a wait.
  std::string device = "auto";
};

// Sequences of tokens, none of them empty.
struct TokenBatch {
  TokenBatch(const std::vector<std::vector<int32_t>>& sequences);
  // Integers [batch, length]. Or they are [tokens], one sequence after another, and `sizes` says
  // how many each has; by default there is one. A compiled function takes its tokens in this way.
  TokenBatch(const Tensor& tokens, std::vector<int64_t> sizes = {});

  Tensor ids;  // [tokens]
  std::vector<int64_t> lengths;
};

// A language model whose weights are frozen, with low-rank updates to train. The layers that run
// are those of Generator. Copies share the parameters.
class LoraModel {
 public:
  // `model` is as for Generator. A new adapter changes nothing at first, and draws its random half
  // from the default random state.
  explicit LoraModel(const std::string& model, const LoraOptions& options = {});

  // By their names in the adapter's file. They are float32 leaves.
  NamedTensors named_parameters() const;
  Tensors parameters() const;

  // Turns dropout on, as it is at first, or off.
  void train(bool training = true) const;
  bool training() const;

  // float32 [tokens, vocabulary], for the sequences one after another.
  Tensor logits(const TokenBatch& batch) const;
  // The mean cross-entropy, in nats, of every token but each sequence's first. `weights`, with an
  // element for each token, makes it a weighted mean; it is 0 if all that count are 0.
  Tensor loss(const TokenBatch& batch, const Tensor& weights = {}) const;

  // Writes adapter_config.json and adapter_model.safetensors, as PEFT does, making the folder if
  // need be. ModelOptions::adapter loads them.
  void save(const std::filesystem::path& folder) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
