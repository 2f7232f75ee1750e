#pragma once

#include <span>

namespace treadle::cpu {

// What turns a row's values into log-probabilities. It is kept in two parts for precision.
// `log_sum` is -infinity if every value is, and NaN if any is NaN or +infinity.
struct Normalizer {
  float shift = 0;
  float log_sum = 0;

  float apply(float value) const { return (value - shift) - log_sum; }
  float log_total() const { return shift + log_sum; }
};

Normalizer normalizer(std::span<const float> values);

float maximum(std::span<const float> values);

// Writes exp((value − maximum) / temperature) for each value, and returns the sum.
float exponentiate(std::span<const float> values, float temperature, std::span<float> output);

}  // namespace treadle::cpu
