#include "models.h"

#include <algorithm>
#include <set>

#include "api_error.h"
#include "core/errors.h"
#include "core/log.h"
#include "treadle/info.h"

namespace treadle::server {
namespace {

void check_names(const Settings& settings) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!names.insert(name).second) fail<ArgumentError>("two models are named {}", shown(name));
  };
  for (const NamedModel& model : settings.models) add(model.name);
  for (const auto& [name, location] : settings.options.adapters) add(name);
}

ModelOptions options_for(std::string_view task, ModelOptions options, const std::string& device) {
  options.device = device;
  if (task == "generate") return options;
  options.adapters.clear();
  options.draft_model.clear();
  return options;
}

decltype(Replica::task) load(std::string_view task, const std::string& location,
                             const ModelOptions& options) {
  if (task == "generate") return Generator(location, options);
  if (task == "translate") return Translator(location, options);
  if (task == "transcribe") return Transcriber(location, options);
  return Encoder(location, options);
}

std::string names_of(const std::vector<ServedModel>& models) {
  std::string names;
  for (const ServedModel& model : models) names += (names.empty() ? "" : ", ") + model.name;
  return names;
}

Replica& take_least_busy(std::deque<Replica>& replicas) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Replica& chosen = *std::ranges::min_element(
      replicas, {}, [](const Replica& one) { return one.requests.load(); });
  ++chosen.requests;
  return chosen;
}

}  // namespace

Lease::Lease(const ServedModel& model)
    : model_(model), replica_(take_least_busy(*model.replicas)) {}

Models::Models(const Settings& settings) {
  check_names(settings);
  for (const auto& [name, location] : settings.models) {
    const ModelInfo info = inspect(location);
    models_.push_back({name, info.task, info.max_positions, info.vocabulary_size, "",
                       std::make_shared<std::deque<Replica>>()});
  }
  const ModelOptions& options = settings.options;
  const auto generators = std::ranges::count(models_, "generate", &ServedModel::task);
  if (generators != 1 && (!options.adapters.empty() || !options.draft_model.empty())) {
    fail<ArgumentError>("--lora and --draft-model need one model that generates, not {}",
                        generators);
  }
  for (size_t index = 0; index < models_.size(); ++index) {
    const ServedModel& model = models_[index];
    for (const std::string& device : settings.devices) {
      inform("loading {}", model.name);
      model.replicas->emplace_back(load(model.task, settings.models[index].location,
                                        options_for(model.task, options, device)));
    }
  }
  for (const auto& [name, location] : options.adapters) {
    ServedModel adapted = *std::ranges::find(models_, "generate", &ServedModel::task);
    adapted.name = adapted.adapter = name;
    models_.push_back(std::move(adapted));
  }
}

const ServedModel& Models::named(std::string_view name) const {
  const auto found = std::ranges::find(models_, name, &ServedModel::name);
  if (found != models_.end()) return *found;
  throw ApiError(
      404,
      fmt::format("the model {} isn't served here; there is {}", shown(name), names_of(models_)),
      "model", "model_not_found");
}

Lease Models::lease(const std::optional<std::string>& name, std::string_view task) const {
  if (name) {
    const ServedModel& model = named(*name);
    if (model.task == task) return Lease(model);
    reject("model", "{} is a model to {} with, and this route needs one to {}", model.name,
           model.task, task);
  }
  const auto fits = [&](const ServedModel& model) {
    return model.task == task && model.adapter.empty();
  };
  if (std::ranges::count_if(models_, fits) == 1) return Lease(*std::ranges::find_if(models_, fits));
  if (std::ranges::none_of(models_, fits)) {
    reject("model", "no model to {} with is served here; there is {}", task, names_of(models_));
  }
  reject("model", "name a model to {} with; there is {}", task, names_of(models_));
}

}  // namespace treadle::server
