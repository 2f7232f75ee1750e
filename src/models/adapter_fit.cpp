#include "models/adapter_fit.h"

#include "core/errors.h"
#include "core/log.h"
#include "formats/converted.h"
#include "models/loading.h"
#include "treadle/values.h"

namespace treadle {
namespace {

Model load_fitted(Checkpoint checkpoint, const Json& config, LoadOptions options, AdapterFit fit) {
  options.update_for = [&](const LinearModule& module) { return fit.update_for(module); };
  Model model = load_model(std::move(checkpoint), config, options);
  fit.require_all_used();
  return model;
}

}  // namespace

AdapterFit::AdapterFit(Adapter adapter, std::string model)
    : adapter_(std::move(adapter)), model_(std::move(model)) {
  if (adapter_.names_another_base(model_)) {
    warn("the adapter {} was made for {}, not {}", adapter_.origin, adapter_.base_model(), model_);
  }
}

void AdapterFit::refuse(const std::string& reason) const {
  const std::string base = adapter_.base_model();
  fail<ArgumentError>("the adapter {} doesn't fit {}: {}; use the model that it was made for{}",
                      adapter_.origin, model_, reason,
                      base.empty() ? "" : fmt::format(", {:.200}", json_quote(base)));
}

std::optional<LowRankUpdate> AdapterFit::update_for(const LinearModule& module) {
  auto found = adapter_.pairs.find(module.full_name);
  if (found == adapter_.pairs.end()) found = adapter_.pairs.find(module.name);
  if (found == adapter_.pairs.end()) {
    if (!adapter_.selects(module.full_name)) return {};
    refuse(fmt::format("it has no tensors for {}, which is among its targets", module.full_name));
  }
  const auto& [name, pair] = *found;
  if (pair.up.size(0) != module.outputs || pair.down.size(1) != module.inputs) {
    refuse(fmt::format("its {} has {} outputs and {} inputs, and the model's has {} and {}", name,
                       pair.up.size(0), pair.down.size(1), module.outputs, module.inputs));
  }
  used_.insert(name);
  return LowRankUpdate{pair.down, pair.up, pair.scale};
}

void AdapterFit::require_all_used() const {
  for (const auto& [name, pair] : adapter_.pairs) {
    if (used_.contains(name)) continue;
    refuse(fmt::format("{:.200} is not a linear module of the model's layers", json_quote(name)));
  }
}

Model load_merged(Checkpoint checkpoint, const Json& config, LoadOptions options,
                  const std::string& model, const std::string& adapter) {
  if (adapter.empty()) return load_model(std::move(checkpoint), config, options);
  if (converted_type(checkpoint)) {
    fail<ArgumentError>(
        "{} is converted, and an adapter is merged before weights are quantized; use the original "
        "model, or convert that together with the adapter",
        model);
  }
  options.merge_updates = true;
  return load_fitted(std::move(checkpoint), config, std::move(options),
                     {open_adapter(adapter), model});
}

Model load_adapted(Checkpoint checkpoint, const Json& config, LoadOptions options,
                   const std::string& model, const std::string& adapter) {
  Adapter opened = open_adapter(adapter);
  for (auto& [name, pair] : opened.pairs) {
    pair = {to_device(pair.down, options.device), to_device(pair.up, options.device), pair.scale};
  }
  return load_fitted(std::move(checkpoint), config, std::move(options), {std::move(opened), model});
}

}  // namespace treadle
