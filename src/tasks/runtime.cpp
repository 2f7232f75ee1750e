#include "tasks/runtime.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "formats/hub.h"
#include "models/adapter_fit.h"
#include "models/ctranslate2/loading.h"
#include "models/loading.h"
#include "models/relay.h"
#include "tasks/devices.h"
#include "tasks/stored_models.h"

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

GenerationConfig generation_of(const FoundModel& found) {
  if (found.spec.task == Task::embed) return {};
  return found.stored ? stored_generation_config(found)
                      : read_generation_config(found.folder, found.config, found.spec);
}

// It may move a CTranslate2 model's folder, and name its family.
Tokenizer open_tokenizer(FoundModel& found, const std::string& name, const std::string& chosen) {
  if (found.stored) return fit_stored_tokenizer(found, name, chosen);
  return Tokenizer(chosen.empty() ? found.folder.string() : chosen);
}

void refuse_generator_options(const ModelOptions& options, Task task) {
  for (const auto& [option, is_set] : {std::pair{"adapters", !options.adapters.empty()},
                                       {"draft_model", !options.draft_model.empty()},
                                       {"tensor_parallel", options.tensor_parallel}}) {
    if (!is_set || task == Task::generate) continue;
    fail<ArgumentError>("{} is for models that generate, not those that {}", option, name_of(task));
  }
}

std::shared_ptr<const Ranks> join_ranks(const ModelSpec& spec, Device device) {
  if (spec.recurrent) {
    fail<UnsupportedError>("tensor_parallel: a recurrent model can't be shared out");
  }
  if (static std::atomic<bool> joined = false; joined.exchange(true)) {
    fail<UnsupportedError>("tensor_parallel: a process can load one such model, once");
  }
  if (world().size() == 1) warn("tensor_parallel has one rank; start several with mpirun");
  return std::make_shared<const Ranks>(world(), device);
}

}  // namespace

std::optional<WeightType> check_options(const ModelOptions& options) {
  refuse_recording();
  const ThreadLimit checked(options.threads);
  if (options.cache_bytes < 0) {
    fail<ArgumentError>("cache_bytes must be 0 or more, not {}", options.cache_bytes);
  }
  return weight_type(options.compute_type);
}

Device checked_device(const ModelOptions& options) {
  check_options(options);
  const bool takes_own_gpu =
      options.tensor_parallel && (options.device == "cuda" || options.device == "hip");
  if (!takes_own_gpu) return choose_device(options.device);
  return choose_device(fmt::format("{}:{}", options.device, world().local_rank()));
}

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

Model load_found(const FoundModel& found, const std::string& name, const ModelOptions& options,
                 Device device) {
  const ThreadLimit limit(options.threads);
  refuse_generator_options(options, found.spec.task);
  LoadOptions how{.type = weight_type(options.compute_type), .device = device};
  if (!found.stored) {
    if (!options.adapters.empty()) how.packed = std::make_shared<PackedMatrices>();
    if (options.tensor_parallel) how.ranks = join_ranks(found.spec, device);
    Model model =
        load_merged(open_checkpoint(found.folder), found.config, how, name, options.adapter);
    if (how.ranks) require_same_model(model, *how.ranks);
    return model;
  }
  if (options.tensor_parallel) refuse_stored(name, "be shared out among ranks");
  if (!options.adapter.empty() || !options.adapters.empty()) refuse_stored(name, "take an adapter");
  Model model = ctranslate2::load_model(*found.stored, how).model;
  model.spec.family = found.spec.family;
  return model;
}

Runtime::Runtime(const std::string& name, const ModelOptions& options, Task task)
    : Runtime(name, options, task, checked_device(options), profile::Stage(profile::loading)) {}

Runtime::Runtime(const std::string& name, const ModelOptions& options, Task task, Device device,
                 const profile::Stage& /*loading*/)
    : Runtime(find_model(name, task, options), name, options, device) {}

Runtime::Runtime(FoundModel found, const std::string& name, const ModelOptions& options,
                 Device device)
    : FoundModel(std::move(found)),
      threads(options.threads),
      generation(generation_of(*this)),
      tokenizer(open_tokenizer(*this, name, options.tokenizer)),
      model(load_found(*this, name, options, device)),
      scheduler(model, threads,
                options.cache_bytes > 0 ? options.cache_bytes : cache_budget(device)) {}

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
