#include "tasks/runtime.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "formats/hub.h"
#include "models/adapter_fit.h"
#include "models/loading.h"
#include "tasks/devices.h"

namespace treadle {
namespace {

std::optional<WeightType> weight_type(const std::string& compute_type) {
  const std::optional<WeightType> type = weight_type_named(compute_type);
  if (type || compute_type == "auto") return type;
  fail<ArgumentError>(
      "the compute type must be auto, float32, float16, bfloat16, int16, int8 or int4, not {}",
      json_quote(compute_type));
}

FoundModel describe(const std::filesystem::path& folder) {
  const Json config = Json::read(folder / "config.json");
  return {folder, config, describe_model(config)};
}

// Refuses what it can before the weights are fetched.
Device checked_device(const ModelOptions& options) {
  check_options(options);
  return choose_device(options.device);
}

Model load_with(const FoundModel& found, const std::string& name, const ModelOptions& options,
                Device device) {
  const ThreadLimit limit(options.threads);
  return load_merged(open_checkpoint(found.folder), found.config,
                     {.type = weight_type(options.compute_type), .device = device}, name,
                     options.adapter);
}

}  // namespace

std::optional<WeightType> check_options(const ModelOptions& options) {
  refuse_recording();
  const ThreadLimit checked(options.threads);
  return weight_type(options.compute_type);
}

FoundModel find_model(const std::string& name, std::optional<Task> task) {
  const FoundModel found = describe(locate_model(name, ModelFiles::config));
  if (task && found.spec.task != task) {
    fail<ArgumentError>("{} is a {} model, which can't {}; use it to {}", name, found.spec.family,
                        name_of(*task), name_of(found.spec.task));
  }
  const std::filesystem::path folder = locate_model(
      name, found.spec.task == Task::embed ? ModelFiles::pooling : ModelFiles::weights);
  // The folders differ if a branch on the hub has moved since its config was cached.
  return folder == found.folder ? found : describe(folder);
}

Runtime::Runtime(const std::string& name, const ModelOptions& options, Task task)
    : Runtime(name, options, task, checked_device(options), profile::Stage(profile::loading)) {}

Runtime::Runtime(const std::string& name, const ModelOptions& options, Task task, Device device,
                 const profile::Stage& /*loading*/)
    : FoundModel(find_model(name, task)),
      threads(options.threads),
      tokenizer(folder.string()),
      model(load_with(*this, name, options, device)),
      generation(task == Task::embed ? GenerationConfig()
                                     : read_generation_config(folder, config, model.spec)),
      scheduler(model, threads, cache_budget(device)) {}

SearchOptions Runtime::search_options(const DecodingOptions& chosen) const {
  SearchOptions options = with_overrides(generation.defaults, chosen, model.spec.vocabulary_size);
  // Speech samples when it falls back.
  if ((chosen.top_k || chosen.top_p) && !chosen.temperature && options.sampling.temperature == 0 &&
      model.spec.task != Task::transcribe) {
    warn("top_k and top_p are ignored without a temperature above 0");
  }
  return options;
}

void fail_as_cancelled() {
  throw CancelledError("the call was cancelled");
}

void check_cancelled(const Monitor& monitor) {
  if (monitor.cancelled && monitor.cancelled()) fail_as_cancelled();
}

}  // namespace treadle
