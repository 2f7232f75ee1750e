#include "models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/errors.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using Frequencies = std::vector<float>;

void check(const RotarySettings& settings, std::string_view origin) {
  constexpr int64_t max_size = 65536;
  if (settings.size < 2 || settings.size % 2 != 0) {
    fail<FormatError>("{}: rotary heads need an even size, not {}", origin, settings.size);
  }
  if (settings.size > max_size) {
    fail<FormatError>("{}: rotary heads have the size {}, and the limit is {}", origin,
                      settings.size, max_size);
  }
  const auto is_positive = [](float value) { return value > 0 && std::isfinite(value); };
  const auto are_factors = [&](const std::vector<float>& factors) {
    return std::ssize(factors) == settings.size / 2 && std::ranges::all_of(factors, is_positive);
  };
  const RotaryScaling scaling = settings.scaling;
  if (scaling == RotaryScaling::longrope &&
      (!are_factors(settings.short_factors) || !are_factors(settings.long_factors))) {
    fail<FormatError>("{}: LongRoPE needs {} short and {} long factors, all above 0", origin,
                      settings.size / 2, settings.size / 2);
  }
  const bool needs_context = scaling != RotaryScaling::none && scaling != RotaryScaling::linear;
  if (!is_positive(settings.base) || !is_positive(settings.factor) ||
      !is_positive(settings.few_turns) || !is_positive(settings.many_turns) ||
      (needs_context && settings.original_context < 2) ||
      (scaling == RotaryScaling::yarn && settings.base == 1)) {
    fail<FormatError>("{}: the rotary base {}, the factor {} or the context {} is out of range",
                      origin, settings.base, settings.factor, settings.original_context);
  }
}

Frequencies plain_frequencies(int64_t size, float base) {
  Frequencies frequencies(size / 2);
  for (int64_t index = 0; index < size / 2; ++index) {
    frequencies[index] =
        1 / std::pow(base, static_cast<float>(2 * index) / static_cast<float>(size));
  }
  return frequencies;
}

// Llama 3 blends by the number of turns.
float scale_as_llama3(const RotarySettings& settings, float frequency) {
  const float low = settings.few_turns;
  const float high = settings.many_turns;
  const float turns =
      static_cast<float>(settings.original_context) * frequency / (2 * std::numbers::pi_v<float>);
  const float slowed = frequency / settings.factor;
  if (turns <= low) return slowed;
  return turns >= high ? frequency : std::lerp(slowed, frequency, (turns - low) / (high - low));
}

// YaRN blends by the wave's index.
float scale_as_yarn(const RotarySettings& settings, float frequency, int64_t index) {
  const auto size = static_cast<double>(settings.size);
  const auto wave_with = [&](double turns) {
    const double period = static_cast<double>(settings.original_context) / turns;
    return size * std::log(period / (2 * std::numbers::pi)) / (2 * std::log(double{settings.base}));
  };
  const double first = wave_with(settings.many_turns);
  const double last = wave_with(settings.few_turns);
  const double low = std::max(settings.truncates ? std::floor(first) : first, 0.0);
  const double high = std::min(settings.truncates ? std::ceil(last) : last, size - 1);
  const double part = (static_cast<double>(index) - low) / (high == low ? 0.001 : high - low);
  return std::lerp(frequency, frequency / settings.factor,
                   static_cast<float>(std::clamp(part, 0.0, 1.0)));
}

// For a sequence of `length` tokens.
Frequencies frequencies_for(const RotarySettings& settings, int64_t length) {
  using enum RotaryScaling;
  const bool is_long = length > settings.original_context;
  double base = settings.base;
  if (settings.scaling == dynamic && is_long && settings.size > 2) {
    const double excess = static_cast<double>(length) / settings.original_context - 1;
    base *= std::pow(1 + settings.factor * excess,
                     static_cast<double>(settings.size) / static_cast<double>(settings.size - 2));
  }
  Frequencies frequencies = plain_frequencies(settings.size, static_cast<float>(base));
  for (int64_t index = 0; index < std::ssize(frequencies); ++index) {
    float& frequency = frequencies[index];
    if (settings.scaling == linear) frequency /= settings.factor;
    if (settings.scaling == llama3) frequency = scale_as_llama3(settings, frequency);
    if (settings.scaling == yarn) frequency = scale_as_yarn(settings, frequency, index);
    if (settings.scaling == longrope) {
      frequency /= (is_long ? settings.long_factors : settings.short_factors)[index];
    }
    if (index >= settings.waves.value_or(index + 1)) frequency = 0;
  }
  return frequencies;
}

float usual_magnitude(const RotarySettings& settings) {
  const float growth = std::log(std::max(settings.factor, 1.0F));
  if (settings.scaling == RotaryScaling::yarn) return 1 + 0.1F * growth;
  if (settings.scaling != RotaryScaling::longrope) return 1;
  return std::sqrt(1 + growth / std::log(static_cast<float>(settings.original_context)));
}

}  // namespace

Rotary make_rotary(const RotarySettings& settings, Device device, std::string_view origin) {
  check(settings, origin);
  const auto placed = [settings, device](int64_t length) {
    return from_values(frequencies_for(settings, length), {settings.size / 2}, device);
  };
  Rotary rotary{.frequencies = placed(0),
                .magnitude = settings.magnitude.value_or(usual_magnitude(settings)),
                .reach = settings.original_context};
  if (settings.scaling == RotaryScaling::dynamic) rotary.longer = placed;
  if (settings.scaling == RotaryScaling::longrope) {
    rotary.longer = [fixed = placed(rotary.reach + 1)](int64_t /*length*/) { return fixed; };
    rotary.restarts = true;
  }
  return rotary;
}

}  // namespace treadle
