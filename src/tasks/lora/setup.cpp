#include "tasks/lora/setup.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/errors.h"
#include "core/log.h"
#include "formats/converted.h"
#include "models/adapter_fit.h"
#include "models/loading.h"
#include "tasks/devices.h"
#include "tasks/runtime.h"
#include "treadle/autograd.h"
#include "treadle/random.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using Names = std::vector<std::string>;

constexpr int max_rank = 4096;

struct FamilyTargets {
  Names usual;
  Names all;  // that PEFT can apply
};

// The usual ones are PEFT's.
FamilyTargets family_targets(const std::string& family) {
  const Names query_and_value{"q_proj", "v_proj"};
  if (family == "gpt2" || family == "gpt_bigcode") {
    return {{"c_attn"}, {"c_attn", "c_fc", "c_proj"}};
  }
  if (family == "gpt_neox" || family == "bloom" || family == "falcon") {
    return {{"query_key_value"}, {"query_key_value", "dense", "dense_h_to_4h", "dense_4h_to_h"}};
  }
  static const std::map<std::string, FamilyTargets> others{
      {"codegen", {{"qkv_proj"}, {"qkv_proj", "out_proj", "fc_in", "fc_out"}}},
      {"gptj", {query_and_value, {"q_proj", "k_proj", "v_proj", "out_proj", "fc_in", "fc_out"}}},
      {"mamba", {{"in_proj", "x_proj"}, {"in_proj", "x_proj"}}},
      {"mpt", {{"Wqkv"}, {"Wqkv", "out_proj", "up_proj", "down_proj"}}},
      {"opt", {query_and_value, {"q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"}}},
      {"phi",
       {{"q_proj", "v_proj", "fc1", "fc2"}, {"q_proj", "k_proj", "v_proj", "dense", "fc1", "fc2"}}},
      {"phi3", {{"qkv_proj"}, {"qkv_proj", "o_proj", "gate_up_proj", "down_proj"}}}};
  if (const auto found = others.find(family); found != others.end()) return found->second;
  return {query_and_value,
          {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}};
}

AdapterSettings checked_settings(const std::string& model, const LoraOptions& options) {
  if (!options.adapter.empty() &&
      (options.rank || options.alpha || options.dropout || !options.targets.empty())) {
    fail<ArgumentError>("rank, alpha, dropout and targets come from the adapter {}; leave them out",
                        options.adapter);
  }
  AdapterSettings settings{model, options.rank.value_or(8), options.alpha.value_or(8),
                           options.dropout.value_or(0), options.targets};
  if (settings.rank < 1 || settings.rank > max_rank) {
    fail<ArgumentError>("rank must be from 1 to {}, not {}", max_rank, settings.rank);
  }
  if (!std::isfinite(static_cast<float>(settings.alpha)) || settings.alpha <= 0) {
    fail<ArgumentError>("alpha must be finite and above 0, not {}", settings.alpha);
  }
  if (std::isnan(settings.dropout) || settings.dropout < 0 || settings.dropout >= 1) {
    fail<ArgumentError>("dropout must be at least 0 and below 1, not {}", settings.dropout);
  }
  return settings;
}

// Makes a pair for each module among the targets.
class NewAdapter {
 public:
  NewAdapter(AdapterSettings settings, const FamilyTargets& family, Device device)
      : settings_(std::move(settings)), portable_(family.all), device_(device) {
    if (settings_.targets.empty()) settings_.targets = family.usual;
    if (settings_.targets == Names{"all-linear"}) settings_.targets = family.all;
  }

  // As in PEFT, `down` starts as a linear layer's weight does, and `up` as zeros. The CPU draws it,
  // so that a seed gives the same on any device.
  std::optional<LowRankUpdate> update_for(const LinearModule& module) {
    offered_.insert(last_part(module.name));
    if (!is_among(module.full_name, settings_.targets)) return {};
    settings_.transposed = module.transposed;
    // Gemma 4 may take its keys and its values from one module.
    if (const auto made = adapter_.pairs.find(module.full_name); made != adapter_.pairs.end()) {
      return LowRankUpdate{made->second.down, made->second.up, made->second.scale};
    }
    const double bound = 1 / std::sqrt(static_cast<double>(module.inputs));
    const LowRankPair& pair = adapter_.pairs[module.full_name] = {
        parameter(
            to_device(random::uniform({settings_.rank, module.inputs}, -bound, bound), device_)),
        parameter(zeros({module.outputs, settings_.rank}, DType::float32, device_)),
        static_cast<float>(settings_.alpha / static_cast<double>(settings_.rank))};
    return LowRankUpdate{pair.down, pair.up, pair.scale};
  }

  // Once the model is loaded.
  Adapter finish() {
    for (const std::string& target : settings_.targets) {
      const auto is_named = [&](const auto& entry) { return has_target_name(entry.first, target); };
      if (std::ranges::none_of(adapter_.pairs, is_named)) {
        fail<ArgumentError>(
            "the target {} names no linear module in the layers of {}, which have {}",
            json_quote(target), settings_.base_model, fmt::join(offered_, ", "));
      }
      if (!is_among(target, portable_)) {
        warn("PEFT can't apply an adapter on {} in this family; Treadle can", target);
      }
    }
    adapter_.config = adapter_config(settings_);
    return std::move(adapter_);
  }

 private:
  static std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

  static bool is_among(const std::string& module, const Names& targets) {
    return std::ranges::any_of(
        targets, [&](const std::string& target) { return has_target_name(module, target); });
  }

  AdapterSettings settings_;
  Names portable_;
  Device device_;
  std::set<std::string> offered_;
  Adapter adapter_;
};

Adapter open_as_leaves(const std::string& name, Device device) {
  Adapter adapter = open_adapter(name);
  for (auto& [module, pair] : adapter.pairs) {
    pair.down = parameter(to_device(pair.down, device));
    pair.up = parameter(to_device(pair.up, device));
  }
  return adapter;
}

}  // namespace

TrainableModel load_trainable(const std::string& name, const LoraOptions& options) {
  std::optional<WeightType> type = check_options({.compute_type = options.compute_type});
  AdapterSettings settings = checked_settings(name, options);
  const Device device = choose_device(options.device);
  const FoundModel found = find_checkpoint(name, "be trained", Task::generate);
  const Checkpoint checkpoint = open_checkpoint(found.folder);
  if (!type && !converted_type(checkpoint)) type = WeightType::float32;

  const auto dropout = std::make_shared<UpdateDropout>();
  const auto load_with = [&](auto& source) {
    const auto update_for = [&](const LinearModule& module) {
      std::optional<LowRankUpdate> update = source.update_for(module);
      if (update && dropout->probability > 0) update->dropout = dropout;
      return update;
    };
    return load_model(checkpoint, found.config,
                      {.type = type, .update_for = update_for, .device = device});
  };
  if (options.adapter.empty()) {
    dropout->probability = settings.dropout;
    NewAdapter fresh(std::move(settings), family_targets(found.spec.family), device);
    Model model = load_with(fresh);
    return {std::move(model), fresh.finish(), dropout};
  }
  AdapterFit fit(open_as_leaves(options.adapter, device), name);
  dropout->probability = fit.adapter().dropout();
  Model model = load_with(fit);
  fit.require_all_used();
  return {std::move(model), fit.adapter(), dropout};
}

}  // namespace treadle
