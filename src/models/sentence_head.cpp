#include "models/sentence_head.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "formats/model_folder.h"
#include "models/config.h"
#include "models/weights.h"
#include "ops/rows.h"
#include "treadle/device.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

// Any number of them could name one large file.
constexpr int64_t max_modules = 16;

struct PoolingName {
  Pooling pooling;
  std::string_view flag;  // older files have a flag for each
  std::string_view mode;  // newer ones list names under "pooling_mode"
};

constexpr std::array<PoolingName, 6> pooling_names{{
    {Pooling::first, "pooling_mode_cls_token", "cls"},
    {Pooling::max, "pooling_mode_max_tokens", "max"},
    {Pooling::mean, "pooling_mode_mean_tokens", "mean"},
    {Pooling::mean_sqrt_length, "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "pooling_mode_weightedmean_tokens", "weightedmean"},
    {Pooling::last, "pooling_mode_lasttoken", "lasttoken"},
}};

std::vector<Pooling> poolings_in(const Json& config) {
  std::vector<Pooling> poolings;
  const Json modes = config["pooling_mode"];
  if (modes.is_array() && modes.size() > std::ssize(pooling_names)) {
    modes.reject(fmt::format("may list up to {} poolings", pooling_names.size()));
  }
  for (const Json& mode : modes.is_string() ? std::vector{modes} : modes.elements()) {
    const auto* name = std::ranges::find(pooling_names, mode.as<std::string>(), &PoolingName::mode);
    if (name == pooling_names.end()) mode.reject("names the unknown pooling " + mode.dump());
    poolings.push_back(name->pooling);
  }
  for (const PoolingName& name : pooling_names) {
    if (modes.is_null() && config[name.flag].value_or(false)) poolings.push_back(name.pooling);
  }
  if (poolings.empty()) poolings.push_back(Pooling::mean);
  return poolings;
}

// The class's own name, from a Python path.
std::string class_name(const std::string& path) {
  return path.substr(path.rfind('.') + 1);
}

Activation dense_activation(const Json& config) {
  const std::string name = class_name(config["activation_function"].value_or<std::string>("Tanh"));
  if (name == "Identity") return Activation::none;
  if (name == "Tanh") return Activation::tanh;
  if (name == "ReLU") return Activation::relu;
  if (name == "GELU") return Activation::gelu;
  return activation_named(config, name == "SiLU" ? "silu" : name);
}

}  // namespace

SentenceHead::SentenceHead(const std::filesystem::path& folder, int64_t model_width, Device device)
    : width_(model_width) {
  const Json settings = Json::read_if_present(folder / "sentence_bert_config.json");
  if (!settings["max_seq_length"].is_null()) max_tokens_ = size_in(settings, "max_seq_length");
  lowercase_ = settings["do_lower_case"].value_or(false);
  const Json prompts = Json::read_if_present(folder / "config_sentence_transformers.json");
  if (const Json name = prompts["default_prompt_name"]; !name.is_null()) {
    prompt_ = prompts["prompts"][name.as<std::string>()].as<std::string>();
  }

  const Json modules = Json::read_if_present(folder / "modules.json");
  if (modules.size() > max_modules) {
    fail<FormatError>("{}: it lists {} modules, and the limit is {}", modules.origin(),
                      modules.size(), max_modules);
  }
  for (const Json& module : modules.elements()) {
    const std::string type = class_name(module["type"].as<std::string>());
    const auto path = module["path"].value_or<std::string>("");
    if (!path.empty() && !is_inner_path(path)) module["path"].reject("leaves the model's folder");
    if (type == "Pooling" && stages_.empty()) {
      const Json config = Json::read(folder / path / "config.json");
      if (!prompt_.empty()) require_setting(config, "include_prompt", "true");
      poolings_ = poolings_in(config);
      width_ = model_width * std::ssize(poolings_);
    } else if (type == "Dense") {
      add_dense(folder / path, device);
    } else if (type == "Normalize") {
      stages_.emplace_back();
    } else if (type != "Transformer") {
      fail<UnsupportedError>("{}: the module {} is not supported here", module.origin(),
                             json_quote(type));
    }
  }
}

void SentenceHead::add_dense(const std::filesystem::path& folder, Device device) {
  const Json config = Json::read(folder / "config.json");
  const int64_t outputs = size_in(config, "out_features");
  const Weights weights(open_checkpoint(folder), "",
                        {.type = WeightType::float32, .device = device});
  stages_.push_back({weights.linear({{"linear", outputs}}, width_, {}), dense_activation(config)});
  width_ = outputs;
  synchronize(device);
}

Tensor SentenceHead::operator()(const Tensor& states, std::span<const int64_t> lengths) const {
  Tensors parts;
  for (const Pooling pooling : poolings_) parts.push_back(pool(states, lengths, pooling));
  Tensor x = parts.size() == 1 ? parts[0] : contiguous(concat(parts, 1));
  for (const Stage& stage : stages_) {
    x = stage.dense ? (*stage.dense)(x, {.activation = stage.activation})
                    : norm(x, {.kind = NormKind::unit_length, .epsilon = 1e-12F});
  }
  return x;
}

}  // namespace treadle
