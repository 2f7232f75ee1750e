#pragma once

// The arguments of StateSpaceKernels that GPU kernels take as they are.

#include <cstdint>

#include "core/rows.h"

namespace treadle {

// Consecutive rows of a ragged batch that continue one sequence, whose state is updated in place.
struct StateSpan {
  int64_t first_row = 0;
  int64_t rows = 0;
  float* state = nullptr;
};

// Of a scan without `d`, `z` and the softplus.
struct ScanGradients {
  InputRows output;
  // For each sequence, the gradient of its last state, which becomes that of its first.
  float* states = nullptr;
  OutputRows x;
  OutputRows delta;
  OutputRows a;
  OutputRows b;
  OutputRows c;
};

}  // namespace treadle
