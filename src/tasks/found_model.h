#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/json.h"
#include "models/model.h"
#include "treadle/options.h"

namespace treadle {

namespace ctranslate2 {
struct StoredModel;
}

// A model whose files are all at hand.
struct FoundModel {
  std::filesystem::path folder;
  Json config;
  ModelSpec spec;
  // Set for a CTranslate2 model. Its `config` then says in Transformers' terms what its files do.
  std::shared_ptr<const ctranslate2::StoredModel> stored;
};

// Refuses an unknown architecture, or a model that isn't for `task`, before fetching its weights.
// Of the options, it takes the files.
FoundModel find_model(const std::string& name, std::optional<Task> task = {},
                      const ModelOptions& options = {});
// The same, for what needs a checkpoint: a CTranslate2 model is refused as one that can't `action`.
FoundModel find_checkpoint(const std::string& name, std::string_view action,
                           std::optional<Task> task = {}, const ModelOptions& options = {});

}  // namespace treadle
