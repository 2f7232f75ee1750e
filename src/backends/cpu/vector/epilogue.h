#pragma once

#include "core/backend.h"

namespace treadle::cpu {

// The sums behind a rectangle of a linear op's output, in whole panels. For a gated weight,
// `values.columns` counts the gate's sums, which fill every other panel, and each has its partner
// `partner_offset` floats further on.
struct TileSums {
  InputRows values;
  int64_t partner_offset = 0;
  int64_t first_row = 0;
  int64_t first_column = 0;
};

// Starts fetching the rectangle's output and residual.
void prefetch_epilogue(const LinearArgs& args, const TileSums& sums);

// Applies the bias, activation, gate and residual, and writes the output.
void apply_epilogue(const LinearArgs& args, const TileSums& sums);

}  // namespace treadle::cpu
