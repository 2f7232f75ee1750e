#include "tasks/runtime.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "formats/hub.h"
#include "models/loading.h"

namespace treadle {
namespace {

void check_device(const std::string& device) {
  if (device == "auto" || device == "cpu") return;
  const std::string kind = device.substr(0, device.find(':'));
  if (kind == "cuda" || kind == "hip") {
    fail<UnsupportedError>("device {} is not available: this version of Treadle runs on CPUs only",
                           json_quote(device));
  }
  fail<ArgumentError>("device must be auto, cpu, cuda[:N] or hip[:N], not {}", json_quote(device));
}

WeightType weight_type(const std::string& compute_type) {
  if (compute_type == "auto") return WeightType::int8;
  if (const std::optional<WeightType> type = weight_type_named(compute_type)) return *type;
  fail<ArgumentError>(
      "the compute type must be auto, float32, float16, bfloat16, int16, int8 or int4, not {}",
      json_quote(compute_type));
}

// Refuses what it can before the weights are fetched.
std::filesystem::path locate_for(const std::string& name, const ModelOptions& options, Task task) {
  const ThreadLimit checked(options.threads);
  check_device(options.device);
  weight_type(options.compute_type);
  const ModelSpec spec = describe_by_name(name);
  if (spec.task != task) {
    fail<ArgumentError>("{} is a {} model, which can't {}; use it to {}", name, spec.family,
                        name_of(task), name_of(spec.task));
  }
  return locate_model(name, ModelFiles::weights);
}

Model load_with(const std::filesystem::path& folder, const Json& config,
                const ModelOptions& options) {
  const ThreadLimit limit(options.threads);
  return load_model(folder, config, weight_type(options.compute_type));
}

}  // namespace

Runtime::Runtime(const std::string& name, const ModelOptions& options, Task task,
                 const profile::Stage& /*loading*/)
    : threads(options.threads),
      folder(locate_for(name, options, task)),
      config(Json::read(folder / "config.json")),
      tokenizer(folder.string()),
      model(load_with(folder, config, options)),
      generation(task == Task::embed ? GenerationConfig()
                                     : read_generation_config(folder, config, model.spec)),
      scheduler(model, threads) {}

SearchOptions Runtime::search_options(const DecodingOptions& chosen) const {
  SearchOptions options = with_overrides(generation.defaults, chosen, model.spec.vocabulary_size);
  // Speech samples when it falls back.
  if ((chosen.top_k || chosen.top_p) && !chosen.temperature && options.sampling.temperature == 0 &&
      model.spec.task != Task::transcribe) {
    warn("top_k and top_p are ignored without a temperature above 0");
  }
  return options;
}

ModelSpec describe_by_name(const std::string& name) {
  return describe_model(Json::read(locate_model(name, ModelFiles::config) / "config.json"));
}

void fail_as_cancelled() {
  throw CancelledError("the call was cancelled");
}

void check_cancelled(const Monitor& monitor) {
  if (monitor.cancelled && monitor.cancelled()) fail_as_cancelled();
}

}  // namespace treadle
