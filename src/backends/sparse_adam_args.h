#pragma once

#include <cstdint>

namespace treadle {

// Adam as tiny-cuda-nn has it. See docs/field-configs.md.
struct SparseAdamSettings {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double l2_reg = 0;
  double relative_decay = 0;
  double absolute_decay = 0;
  double weight_limit = 0;  // these two are 0 for none
  double gradient_limit = 0;
  bool adabound = false;
  bool skips_zeros = false;  // an element whose gradient is zero is left alone

  bool operator==(const SparseAdamSettings&) const = default;
};

// All in the device's memory.
struct SparseAdamArgs {
  SparseAdamSettings settings;
  int64_t count = 0;
  const float* gradients = nullptr;
  const double* rate = nullptr;
  const double* updates = nullptr;  // with this one
  const bool* due = nullptr;        // if false, nothing happens; may be null
  float* weights = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;
  float* steps = nullptr;  // how often each element has been updated
};

// What AdaBound keeps each element's rate between.
constexpr double lowest_adabound_rate(double beta2, double updates) {
  return 0.1 - 0.1 / ((1 - beta2) * updates + 1);
}
constexpr double highest_adabound_rate(double beta2, double updates) {
  return 0.1 + 0.1 / ((1 - beta2) * updates);
}

}  // namespace treadle
