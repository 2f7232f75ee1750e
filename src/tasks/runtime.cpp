#include "tasks/runtime.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "models/adapter_fit.h"
#include "models/ctranslate2/loading.h"
#include "models/relay.h"
#include "tasks/devices.h"
#include "tasks/stored_models.h"
#include "text/unicode.h"

namespace treadle {
namespace {

std::optional<WeightType> weight_type(const std::string& compute_type) {
  const std::optional<WeightType> type = weight_type_named(compute_type);
  if (type || compute_type == "auto") return type;
  fail<ArgumentError>(
      "the compute type must be auto, float32, float16, bfloat16, int16, int8 or int4, not {}",
      json_quote(compute_type));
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

void check_texts(const std::vector<std::string>& texts) {
  for (size_t index = 0; index < texts.size(); ++index) {
    check_utf8(texts[index], fmt::format("input {}", index + 1));
  }
}

}  // namespace treadle
