#pragma once

// The head of an encoder that classifies texts, or scores pairs of them.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "formats/json.h"
#include "models/model.h"
#include "models/weights.h"

namespace treadle {

struct ClassifierNames {
  std::string hidden;  // the dense layer on the first token's state
  Activation activation = Activation::tanh;
  std::string output;
};

// With a bias, and never in int4.
Dense load_dense(const Weights& weights, const std::string& module, int64_t outputs, int64_t inputs,
                 Activation activation = Activation::none);

// Sets the model's classifier, if its config names that architecture and the checkpoint has one.
void load_classifier(const Json& config, const Weights& weights, const ClassifierNames& names,
                     Model& model);

// What a classifier's outputs mean.
class Labels {
 public:
  Labels(const std::filesystem::path& folder, const Json& config);

  const std::vector<std::string>& names() const { return names_; }
  std::vector<float> scores(std::span<const float> logits) const;

 private:
  enum class Scoring : uint8_t { softmax, sigmoid, identity };

  std::vector<std::string> names_;
  Scoring scoring_ = Scoring::softmax;
};

}  // namespace treadle
