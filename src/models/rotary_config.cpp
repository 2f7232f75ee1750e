#include "models/rotary_config.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "models/config.h"

namespace treadle {
namespace {

// They may be null.
Json rotary_parameters(const Json& config) {
  return config[config["rope_scaling"].is_null() ? "rope_parameters" : "rope_scaling"];
}

std::string type_in(const Json& parameters) {
  return parameters["rope_type"].value_or(parameters["type"].value_or<std::string>("default"));
}

RotaryScaling scaling_in(const Json& parameters) {
  using enum RotaryScaling;
  const std::string type = type_in(parameters);
  if (type == "default") return none;
  if (type == "linear" || type == "proportional") return linear;
  if (type == "dynamic") return dynamic;
  if (type == "llama3") return llama3;
  // The first Phi-3 configs call LongRoPE by the other two names.
  if (type == "yarn") return parameters.contains("long_factor") ? longrope : yarn;
  if (type == "longrope" || type == "su") return longrope;
  fail<UnsupportedError>(
      "{}: rotary scaling {:.80} is not supported; linear, dynamic, llama3, yarn and longrope are",
      parameters.origin(), json_quote(type));
}

int64_t original_context(const Json& config, const Json& parameters, int64_t context) {
  constexpr std::string_view key = "original_max_position_embeddings";
  return size_in(config, key, size_in(parameters, key, context));
}

void read_yarn(const Json& parameters, RotarySettings& settings) {
  settings.few_turns = positive_in(parameters["beta_slow"], 1);
  settings.many_turns = positive_in(parameters["beta_fast"], 32);
  settings.truncates = parameters["truncate"].value_or(true);
  const float growth = 0.1F * std::log(std::max(settings.factor, 1.0F));
  const float above = parameters["mscale"].value_or(0.0F);
  const float below = parameters["mscale_all_dim"].value_or(0.0F);
  if (above != 0 && below != 0) settings.magnitude = (1 + growth * above) / (1 + growth * below);
}

void read_scaling(const Json& config, const Json& parameters, RotarySettings& settings) {
  using enum RotaryScaling;
  const RotaryScaling scaling = settings.scaling;
  const int64_t context = size_in(config, "max_position_embeddings", 2048);
  settings.original_context =
      scaling == dynamic ? context : original_context(config, parameters, context);
  if (scaling != yarn && scaling != longrope) {
    settings.factor = positive_in(parameters["factor"]);
    if (scaling != llama3) return;
    settings.few_turns = positive_in(parameters["low_freq_factor"]);
    settings.many_turns = positive_in(parameters["high_freq_factor"]);
    return;
  }
  settings.factor =
      positive_in(parameters["factor"],
                  static_cast<float>(context) / static_cast<float>(settings.original_context));
  if (scaling == yarn) read_yarn(parameters, settings);
  settings.short_factors = parameters["short_factor"].as_vector<float>();
  settings.long_factors = parameters["long_factor"].as_vector<float>();
  if (const Json magnitude = parameters["attention_factor"]; !magnitude.is_null()) {
    settings.magnitude = positive_in(magnitude);
  }
}

}  // namespace

RotarySettings rotary_settings(const Json& config, const Json& parameters,
                               const RotaryDefaults& defaults) {
  const Json place = parameters["partial_rotary_factor"].is_null() ? config : parameters;
  const double fraction = place["partial_rotary_factor"].value_or(defaults.fraction.value_or(1));
  if (fraction <= 0 || fraction > 1) {
    fail<FormatError>("{}: the rotary part of a head must be above 0 and at most 1, not {}",
                      config.origin(), fraction);
  }
  const auto turned = static_cast<int64_t>(static_cast<double>(defaults.head_size) * fraction);
  RotarySettings settings{.size = turned,
                          .base = positive_in(parameters["rope_theta"], defaults.base),
                          .scaling = scaling_in(parameters)};
  // This type spaces and pairs its waves as if the whole head turned.
  if (type_in(parameters) == "proportional") {
    settings.size = defaults.head_size;
    settings.factor = positive_in(parameters["factor"], 1);
    settings.waves = turned / 2;
    return settings;
  }
  if (fraction != 1 && !defaults.fraction) require_setting(place, "partial_rotary_factor", "1");
  if (settings.scaling != RotaryScaling::none) read_scaling(config, parameters, settings);
  return settings;
}

Rotary rotary_in(const Json& config, RotaryDefaults defaults, Device device) {
  defaults.base = positive_in(config["rope_theta"], defaults.base);
  return make_rotary(rotary_settings(config, rotary_parameters(config), defaults), device,
                     config.origin());
}

int64_t rotary_context(const Json& config, int64_t fallback) {
  const int64_t context = size_in(config, "max_position_embeddings", fallback);
  const Json parameters = rotary_parameters(config);
  const RotaryScaling scaling = scaling_in(parameters);
  if (scaling != RotaryScaling::dynamic && scaling != RotaryScaling::yarn) return context;
  const int64_t original =
      scaling == RotaryScaling::yarn ? original_context(config, parameters, context) : context;
  const double reach = static_cast<double>(original) * positive_in(parameters["factor"], 1);
  return std::max(context, static_cast<int64_t>(std::min<double>(reach, max_config_size)));
}

}  // namespace treadle
