#include "models/classifier.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "models/config.h"

namespace treadle {
namespace {

int64_t label_count(const Json& config) {
  int64_t count = 0;
  config["id2label"].for_each_member([&](const std::string&, const Json&) { ++count; });
  return count > 0 ? count : size_in(config, "num_labels", 2);
}

// The class that Sentence Transformers applies to a cross-encoder's logits, or null. It has kept
// that in three places.
Json stated_activation(const std::filesystem::path& folder, const Json& config) {
  for (const Json& name :
       {Json::read_if_present(folder / "config_sentence_transformers.json")["activation_fn"],
        config["sentence_transformers"]["activation_fn"],
        config["sbert_ce_default_activation_function"]}) {
    if (!name.is_null()) return name;
  }
  return {};
}

}  // namespace

Dense load_dense(const Weights& weights, const std::string& module, int64_t outputs, int64_t inputs,
                 Activation activation) {
  return {weights.linear({{module, outputs, /*needs_bias=*/true}}, inputs, {.sensitive = true}),
          activation};
}

void load_classifier(const Json& config, const Weights& weights, const ClassifierNames& names,
                     Model& model) {
  const auto classifies = [](const std::string& architecture) {
    return architecture.ends_with("ForSequenceClassification");
  };
  if (std::ranges::none_of(config["architectures"].as_vector<std::string>(), classifies) ||
      !weights.has(names.output + ".weight")) {
    return;
  }
  const int64_t width = model.spec.width;
  const bool pools = model.pooler && names.hidden == "pooler.dense";
  model.classifier = {
      pools ? *model.pooler : load_dense(weights, names.hidden, width, width, names.activation),
      load_dense(weights, names.output, label_count(config), width)};
}

Labels::Labels(const std::filesystem::path& folder, const Json& config) {
  const int64_t count = label_count(config);
  for (int64_t index = 0; index < count; ++index) {
    const Json name = config["id2label"][std::to_string(index)];
    names_.push_back(name.is_null()     ? fmt::format("LABEL_{}", index)
                     : name.is_string() ? name.as<std::string>()
                                        : name.dump());
  }
  const auto problem = config["problem_type"].value_or<std::string>("");
  const auto activation = stated_activation(folder, config).value_or<std::string>("");
  if (activation.ends_with(".Identity") || (activation.empty() && problem == "regression")) {
    scoring_ = Scoring::identity;
  } else if (!activation.empty() && !activation.ends_with(".Sigmoid")) {
    fail<UnsupportedError>("{}: the cross-encoder's activation {:.80} is not supported",
                           folder.string(), json_quote(activation));
  } else if (!activation.empty() || count == 1 || problem == "multi_label_classification") {
    scoring_ = Scoring::sigmoid;
  }
}

std::vector<float> Labels::scores(std::span<const float> logits) const {
  std::vector<float> scores(logits.begin(), logits.end());
  if (scoring_ == Scoring::sigmoid) {
    for (float& score : scores) score = 1 / (1 + std::exp(-score));
  } else if (scoring_ == Scoring::softmax) {
    const float peak = std::ranges::max(logits);
    for (float& score : scores) score = std::exp(score - peak);
    const auto sum = static_cast<float>(std::accumulate(scores.begin(), scores.end(), 0.0));
    for (float& score : scores) score /= sum;
  }
  return scores;
}

}  // namespace treadle
