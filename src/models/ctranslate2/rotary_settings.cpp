#include "models/ctranslate2/rotary_settings.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "treadle/values.h"

namespace treadle::ctranslate2 {
namespace {

constexpr std::array scalings{RotaryScaling::linear, RotaryScaling::longrope,
                              RotaryScaling::llama3};

// Attention grows sharper with the number of times that the context was extended.
float magnitude_of(int64_t original_context, int64_t context) {
  if (original_context <= 1 || context <= original_context) return 1;
  const double times = static_cast<double>(context) / static_cast<double>(original_context);
  return static_cast<float>(std::sqrt(1 + std::log(times) / std::log(original_context)));
}

void read_scaling(WeightReader& reader, const std::string& in, RotarySettings& settings) {
  const int64_t type = reader.integer(in + "rotary_scaling_type").value_or(-1);
  if (type >= std::ssize(scalings)) {
    reader.refuse(in + "rotary_scaling_type", fmt::format("is {}, an unknown scaling", type));
  }
  if (type >= 0) settings.scaling = scalings[type];
  settings.factor = reader.number(in + "rotary_scaling_factor").value_or(1);
  settings.few_turns = reader.number(in + "rotary_low_freq_factor").value_or(1);
  settings.many_turns = reader.number(in + "rotary_high_freq_factor").value_or(4);
  settings.original_context = reader.integer(in + "original_max_position_embeddings").value_or(0);
  // Where a converter left the context out, CTranslate2 finds every frequency slow enough to scale.
  if (settings.scaling == RotaryScaling::llama3 && settings.original_context == 0) {
    settings.scaling = RotaryScaling::linear;
  }
  const int64_t context = reader.integer(in + "max_position_embeddings").value_or(0);
  if (settings.scaling != RotaryScaling::llama3) {
    settings.magnitude = magnitude_of(settings.original_context, context);
  }
  if (settings.scaling != RotaryScaling::longrope) return;
  const auto factors = [&](const char* name) {
    return to_vector<float>(reader.host_floats(in + name, {settings.size / 2}));
  };
  settings.short_factors = factors("rotary_scaling_short_factor");
  settings.long_factors = factors("rotary_scaling_long_factor");
}

}  // namespace

std::optional<StoredRotary> read_rotary(WeightReader& reader, const std::string& scope,
                                        int64_t head_size) {
  const std::string in = scope + "/";
  const int64_t stated = reader.integer(in + "rotary_dim").value_or(-1);
  if (stated < 0) return std::nullopt;
  RotarySettings settings{.size = stated == 0 ? head_size : stated,
                          .base = reader.number(in + "rotary_base").value_or(10000)};
  if (settings.size > head_size || settings.size % 2 != 0) {
    reader.file().reject(in + "rotary_dim",
                         fmt::format("must give an even part of a head of {}", head_size));
  }
  read_scaling(reader, in, settings);
  return StoredRotary{std::move(settings), reader.flag(in + "rotary_interleave", true)};
}

}  // namespace treadle::ctranslate2
