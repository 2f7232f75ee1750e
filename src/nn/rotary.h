#pragma once

#include <functional>

#include "nn/step.h"

namespace treadle {

// One table of a rotary embedding. It turns the first 2 × frequencies elements of each head.
struct Rotary {
  Tensor frequencies;
  float magnitude = 1;
  // If set, gives the frequencies for a whole sequence that is longer than `reach`.
  std::function<Tensor(int64_t length)> longer;
  int64_t reach = 0;
  bool restarts = false;  // whether the keys of a sequence that passes `reach` must be made again

  // For the step's rows, whose int32 `positions` these are.
  Tensor angles(const Tensor& positions, const Step& step) const;
};

}  // namespace treadle
