#pragma once

#include <span>

#include "backends/cpu/packed_layout.h"

namespace treadle::cpu {

struct SampledPanel {
  const float* values = nullptr;  // [inputs][16], with zeros past the outputs
  int64_t outputs = 0;
};

// Estimates the two rows of floats that follow an integer weight's panels.
void set_means_and_spreads(std::span<const SampledPanel> samples, int64_t inputs,
                           const PackedLayout& layout);

}  // namespace treadle::cpu
