#pragma once

#include <map>
#include <optional>
#include <string>

#include "tasks/runtime.h"

namespace treadle {

// What a Generator loads.
struct LanguageModel : Runtime {
  LanguageModel(const std::string& name, const ModelOptions& options);

  // The model under one of `ModelOptions::adapters`, or null for "".
  const Model* adapted(const std::string& adapter) const;

  std::map<std::string, Model> adapted_models;  // which share the packed weights
  std::optional<Model> draft;
};

}  // namespace treadle
