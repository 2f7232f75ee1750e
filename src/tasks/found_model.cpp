#include "tasks/found_model.h"

#include "core/errors.h"
#include "formats/hub.h"
#include "models/loading.h"
#include "tasks/stored_models.h"

namespace treadle {
namespace {

FoundModel describe(const std::filesystem::path& folder) {
  if (ctranslate2::is_model_folder(folder)) {
    return describe_stored(ctranslate2::Files::in_folder(folder), folder);
  }
  const Json config = Json::read(folder / "config.json");
  return {folder, config, describe_model(config)};
}

FoundModel for_task(FoundModel found, const std::string& name, std::optional<Task> task) {
  if (task && found.spec.task != task) {
    fail<ArgumentError>("{} is a {} model, which can't {}; use it to {}", name, found.spec.family,
                        name_of(*task), name_of(found.spec.task));
  }
  return found;
}

// Whether the config is enough to describe the model. CTranslate2's names no architecture.
bool is_transformers_folder(const std::filesystem::path& folder) {
  return !ctranslate2::is_model_folder(folder) &&
         Json::read_if_present(folder / "config.json").contains("model_type");
}

}  // namespace

FoundModel find_model(const std::string& name, std::optional<Task> task,
                      const ModelOptions& options) {
  if (!options.files.empty()) {
    return for_task(describe_stored(ctranslate2::Files::in_memory(name, options.files), {}), name,
                    task);
  }
  const std::filesystem::path first_folder = locate_model(name, ModelFiles::config);
  std::optional<FoundModel> early;
  if (is_transformers_folder(first_folder)) early = for_task(describe(first_folder), name, task);
  const bool embeds = early && early->spec.task == Task::embed;
  const std::filesystem::path folder =
      locate_model(name, embeds ? ModelFiles::pooling : ModelFiles::weights);
  // The folders differ if a branch on the hub has moved since its config was cached.
  if (early && folder == first_folder && !ctranslate2::is_model_folder(folder)) return *early;
  return for_task(describe(folder), name, task);
}

FoundModel find_checkpoint(const std::string& name, std::string_view action,
                           std::optional<Task> task, const ModelOptions& options) {
  FoundModel found = find_model(name, task, options);
  if (found.stored) refuse_stored(name, action);
  return found;
}

}  // namespace treadle
