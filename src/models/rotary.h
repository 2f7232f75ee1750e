#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "nn/rotary.h"

namespace treadle {

// How a rotary embedding reaches past the context that it was trained on.
enum class RotaryScaling : uint8_t { none, linear, dynamic, llama3, yarn, longrope };

struct RotarySettings {
  int64_t size = 0;  // the elements of a head that turn, an even number
  float base = 10000;
  RotaryScaling scaling = RotaryScaling::none;
  float factor = 1;
  int64_t original_context = 0;  // for all scalings but the linear
  // Llama 3's and YaRN's. Waves that turn fewer times than the first in the original context are
  // slowed, those that turn more often than the second are kept, and the rest are blended.
  float few_turns = 1;
  float many_turns = 4;
  bool truncates = true;  // whether YaRN blends between whole waves
  // LongRoPE's divisors, size / 2 of each: within the original context, and past it.
  std::vector<float> short_factors;
  std::vector<float> long_factors;
  std::optional<float> magnitude;  // by default, what YaRN or LongRoPE derive from `factor`
  std::optional<int64_t> waves;    // if set, the later ones stand still

  bool operator==(const RotarySettings&) const = default;
};

// Settings that make no sense are a FormatError, which names `origin`.
Rotary make_rotary(const RotarySettings& settings, Device device, std::string_view origin);

}  // namespace treadle
