#include "models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/errors.h"
#include "models/config.h"

namespace treadle {
namespace {

float positive_in(const Json& value, std::optional<float> fallback = {}) {
  const float number = fallback ? value.value_or(*fallback) : value.as<float>();
  if (number <= 0) value.reject("must be above 0");
  return number;
}

// Llama 3 slows the waves that are long against its original context, keeps the short ones, and
// blends in between.
float scale_as_llama3(const Json& scaling, float frequency) {
  const float low = positive_in(scaling["low_freq_factor"]);
  const float high = positive_in(scaling["high_freq_factor"]);
  const auto context = static_cast<float>(size_in(scaling, "original_max_position_embeddings"));
  const float turns = context * frequency / (2 * std::numbers::pi_v<float>);
  const float slowed = frequency / positive_in(scaling["factor"]);
  if (turns <= low) return slowed;
  return turns >= high ? frequency : std::lerp(slowed, frequency, (turns - low) / (high - low));
}

}  // namespace

Tensor rotary_frequencies(const Json& config, int64_t head_size) {
  const Json scaling =
      config[config["rope_scaling"].is_null() ? "rope_parameters" : "rope_scaling"];
  const auto type = scaling["rope_type"].value_or(scaling["type"].value_or<std::string>("default"));
  if (type != "default" && type != "linear" && type != "llama3") {
    fail<UnsupportedError>("{}: rotary scaling {} is not supported; linear and llama3 are",
                           config.origin(), json_quote(type));
  }
  for (const Json& place : {config, scaling}) {
    if (place["partial_rotary_factor"].value_or(1.0F) != 1) {
      require_setting(place, "partial_rotary_factor", "1");
    }
  }
  if (head_size % 2 != 0) {
    fail<FormatError>("{}: rotary heads need an even size, not {}", config.origin(), head_size);
  }
  const float base = positive_in(scaling["rope_theta"], positive_in(config["rope_theta"], 10000));
  Tensor frequencies = Tensor::empty({head_size / 2});
  for (int64_t index = 0; index < head_size / 2; ++index) {
    float frequency =
        1 / std::pow(base, static_cast<float>(2 * index) / static_cast<float>(head_size));
    if (type == "linear") frequency /= positive_in(scaling["factor"]);
    if (type == "llama3") frequency = scale_as_llama3(scaling, frequency);
    frequencies.data<float>()[index] = frequency;
  }
  return frequencies;
}

}  // namespace treadle
