#include "formats/adapter.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "core/errors.h"
#include "core/platform/staged_folder.h"
#include "core/platform/write_file.h"
#include "formats/hub.h"
#include "formats/hub_cache.h"
#include "formats/model_folder.h"
#include "formats/safetensors.h"
#include "ops/rows.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view name_prefix = "base_model.model.";
// Each of these is tried on every module.
constexpr size_t max_patterns = 4096;
constexpr int64_t max_targets = 65536;
constexpr const char* version_key = "treadle_adapter_version";
constexpr std::string_view advice = "merge it into its model with PEFT's merge_and_unload()";

// Keys that are honoured, or that don't change what the saved tensors compute. Any other must be
// empty, so that a variant of LoRA that comes later is refused too.
constexpr auto known_keys = std::to_array<std::string_view>({"alpha_pattern",
                                                             "auto_mapping",
                                                             "base_model_name_or_path",
                                                             "eva_config",
                                                             "exclude_modules",
                                                             "fan_in_fan_out",
                                                             "inference_mode",
                                                             "layers_pattern",
                                                             "layers_to_transform",
                                                             "lora_alpha",
                                                             "lora_dropout",
                                                             "megatron_core",
                                                             "peft_type",
                                                             "peft_version",
                                                             "qalora_group_size",
                                                             "r",
                                                             "rank_pattern",
                                                             "revision",
                                                             "target_modules",
                                                             "task_type",
                                                             "use_rslora"});
constexpr auto empty_values =
    std::to_array<std::string_view>({"null", "false", "[]", "{}", "\"none\""});
// The other ways to start also change the model's own weights.
constexpr auto plain_starts = std::to_array<std::string_view>(
    {"true", "\"gaussian\"", "\"eva\"", "\"orthogonal\"", "\"mica\"", "\"nora\""});

bool among(std::span<const std::string_view> list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

bool is_empty(const Json& value) {
  return among(empty_values, value.dump());
}

void check_config(const Json& config) {
  const auto refuse = [&](const std::string& key) {
    fail<UnsupportedError>("{}: {:.80} is {:.80}, and Treadle reads only plain LoRA; {}",
                           config.origin(), json_quote(key), config[key].dump(), advice);
  };
  if (config["peft_type"].as<std::string>() != "LORA") refuse("peft_type");
  config.for_each_member([&](const std::string& key, const Json& value) {
    if (among(known_keys, key) || is_empty(value)) return;
    if (key != "init_lora_weights" || !among(plain_starts, value.dump())) refuse(key);
  });
  if (const Json targets = config["target_modules"];
      targets.is_array() && targets.size() > max_targets) {
    targets.reject(fmt::format("has more than {} names", max_targets));
  }
}

// A regular expression for a module's whole name, or for what follows one of its dots. Of the
// syntax, this takes a leading ^, dots and escaped dots.
class NamePattern {
 public:
  NamePattern(std::string_view pattern, const std::string& origin)
      : anchored_(pattern.starts_with('^')) {
    for (size_t at = anchored_ ? 1 : 0; at < pattern.size(); ++at) {
      const auto letter = static_cast<unsigned char>(pattern[at]);
      if (pattern.substr(at, 2) == "\\.") {
        letters_ += pattern[++at];
      } else if (letter == '.' || letter == '_' || std::isalnum(letter) != 0) {
        letters_ += letter == '.' ? '?' : pattern[at];
      } else {
        fail<UnsupportedError>("{}: the pattern {:.80} is not a module's plain name; {}", origin,
                               json_quote(pattern), advice);
      }
    }
  }

  bool matches(std::string_view module) const {
    if (letters_.size() > module.size()) return false;
    const size_t start = module.size() - letters_.size();
    return (start == 0 || (!anchored_ && module[start - 1] == '.')) &&
           std::ranges::equal(letters_, module.substr(start), [](char wanted, char found) {
             return wanted == '?' || wanted == found;
           });
  }

 private:
  bool anchored_;
  std::string letters_;  // with '?' for any
};

// A value that patterns may replace for some modules.
class ModuleSetting {
 public:
  ModuleSetting(Json usual, const Json& patterns) : usual_(std::move(usual)) {
    patterns.for_each_member([&](const std::string& pattern, const Json& value) {
      if (exceptions_.size() == max_patterns) {
        patterns.reject(fmt::format("has more than {} patterns", max_patterns));
      }
      exceptions_.emplace_back(NamePattern(pattern, patterns.origin()), value);
    });
  }

  // The first pattern counts, in the order of their names, which is how PEFT saves them.
  const Json& value_for(std::string_view module) const {
    for (const auto& [pattern, value] : exceptions_) {
      if (pattern.matches(module) && !value.is_null()) return value;
    }
    return usual_;
  }

 private:
  Json usual_;
  std::vector<std::pair<NamePattern, Json>> exceptions_;
};

Checkpoint open_weights(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / adapter_weights_file, ignored) &&
      fs::exists(folder / "adapter_model.bin", ignored)) {
    fail<UnsupportedError>(
        "{}: the weights are in adapter_model.bin, and Treadle reads only safetensors; load it in "
        "PEFT and call save_pretrained()",
        folder.string());
  }
  Checkpoint file = open_safetensors(folder / adapter_weights_file);
  if (file.metadata.contains(version_key)) {
    check_format_version(file, version_key, adapter_format_version);
  }
  if (file.tensors.empty()) fail<FormatError>("{}: the adapter has no tensors", file.origin);
  return file;
}

std::string module_of(const Checkpoint& file, const std::string& name) {
  const size_t frame = stored_name("", 'A').size();
  if (name.size() > frame) {
    std::string module = name.substr(name_prefix.size(), name.size() - frame);
    if (name == stored_name(module, 'A') || name == stored_name(module, 'B')) return module;
  }
  fail<UnsupportedError>("{}: tensor {:.200} is no LoRA matrix of a linear layer; {}", file.origin,
                         json_quote(name), advice);
}

// The rank is the size of axis 0 in A, and of axis 1 in B.
Tensor read_matrix(const Checkpoint& file, const std::string& module, char letter, int64_t rank) {
  const std::string name = stored_name(module, letter);
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) {
    fail<FormatError>("{}: no tensor {:.200}, though its partner is there", file.origin,
                      json_quote(name));
  }
  const Tensor& matrix = found->second;
  if (matrix.rank() != 2 || !is_floating(matrix.dtype()) || matrix.size(letter - 'A') != rank) {
    fail<FormatError>(
        "{}: tensor {:.200} is {} {}, but {} calls for a floating-point matrix of rank {}",
        file.origin, json_quote(name), name_of(matrix.dtype()), to_string(matrix.shape()),
        adapter_config_file, rank);
  }
  return to_float32(matrix);
}

LowRankPair read_pair(const Checkpoint& file, const std::string& module, const Json& stated_rank,
                      double alpha, bool stabilized) {
  const auto rank = stated_rank.as<int64_t>();
  if (rank < 1) stated_rank.reject("must be at least 1");
  const auto divisor = static_cast<double>(rank);
  return {read_matrix(file, module, 'A', rank), read_matrix(file, module, 'B', rank),
          static_cast<float>(alpha / (stabilized ? std::sqrt(divisor) : divisor))};
}

// Nothing for a folder.
std::optional<HubModel> hub_model_named(const std::string& model) {
  std::error_code ignored;
  return fs::is_directory(model, ignored) ? std::nullopt : HubModel::parse(model);
}

}  // namespace

std::string Adapter::base_model() const {
  return config["base_model_name_or_path"].value_or<std::string>("");
}

bool Adapter::names_another_base(const std::string& model) const {
  const std::optional<HubModel> stated = hub_model_named(base_model());
  const std::optional<HubModel> given = hub_model_named(model);
  // Old names lack their owner.
  const auto bare = [](const std::string& name) { return name.substr(name.find('/') + 1); };
  return stated && given && bare(stated->name) != bare(given->name);
}

double Adapter::dropout() const {
  const double probability = config["lora_dropout"].value_or(0.0);
  if (probability < 0 || probability >= 1) config["lora_dropout"].reject("must be from 0 up to 1");
  return probability;
}

bool Adapter::selects(const std::string& module) const {
  const Json targets = config["target_modules"];
  return targets.is_array() && is_empty(config["layers_to_transform"]) &&
         is_empty(config["exclude_modules"]) &&
         std::ranges::any_of(targets.as_vector<std::string>(), [&](const std::string& target) {
           return has_target_name(module, target);
         });
}

std::string stored_name(const std::string& module, char letter) {
  return fmt::format("{}{}.lora_{}.weight", name_prefix, module, letter);
}

bool has_target_name(std::string_view module, std::string_view target) {
  return module.ends_with(target) &&
         (module.size() == target.size() || module[module.size() - target.size() - 1] == '.');
}

Json adapter_config(const AdapterSettings& settings) {
  std::string targets;
  for (const std::string& target : settings.targets) {
    targets += (targets.empty() ? "" : ", ") + json_quote(target);
  }
  // PEFT keeps a revision apart from the name.
  const std::optional<HubModel> on_hub = hub_model_named(settings.base_model);
  return Json::parse(
      fmt::format(R"({{"peft_type": "LORA", "task_type": "CAUSAL_LM", "inference_mode": true,
                      "base_model_name_or_path": {}, "revision": {}, "r": {}, "lora_alpha": {},
                      "lora_dropout": {}, "target_modules": [{}], "fan_in_fan_out": {},
                      "bias": "none"}})",
                  json_quote(on_hub ? on_hub->name : settings.base_model),
                  on_hub ? json_quote(on_hub->revision) : "null", settings.rank, settings.alpha,
                  settings.dropout, targets, settings.transposed),
      adapter_config_file);
}

Adapter open_adapter(const std::string& adapter) {
  const fs::path folder = locate_model(adapter, ModelFiles::adapter);
  Adapter result{.origin = adapter, .config = Json::read(folder / adapter_config_file)};
  check_config(result.config);
  const ModuleSetting rank(result.config["r"], result.config["rank_pattern"]);
  const ModuleSetting alpha(result.config["lora_alpha"], result.config["alpha_pattern"]);
  const bool stabilized = result.config["use_rslora"].value_or(false);
  const Checkpoint file = open_weights(folder);
  for (const auto& [name, tensor] : file.tensors) {
    const std::string module = module_of(file, name);
    if (result.pairs.contains(module)) continue;
    result.pairs[module] = read_pair(file, module, rank.value_for(module),
                                     alpha.value_for(module).as<double>(), stabilized);
  }
  return result;
}

void write_adapter(const Adapter& adapter, const fs::path& folder) {
  Checkpoint file{
      .metadata = {{"format", "pt"}, {version_key, std::to_string(adapter_format_version)}}};
  for (const auto& [module, pair] : adapter.pairs) {
    file.tensors[stored_name(module, 'A')] = pair.down;
    file.tensors[stored_name(module, 'B')] = pair.up;
  }
  std::string weights;
  write_safetensors(file, [&](std::string_view bytes) { weights += bytes; });
  const std::string config = adapter.config.dump() + "\n";

  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) {
    // Both are written before either takes its name, so a full disk leaves the earlier pair.
    return platform::write_file(folder / adapter_config_file, [&](platform::Append append) {
      append(config);
      platform::write_file(folder / adapter_weights_file, weights);
    });
  }
  const platform::StagedFolder staged(folder);
  staged.write(adapter_weights_file, [&](platform::Append append) { append(weights); });
  staged.write(adapter_config_file, [&](platform::Append append) { append(config); });
  staged.commit(adapter_config_file);
}

}  // namespace treadle
