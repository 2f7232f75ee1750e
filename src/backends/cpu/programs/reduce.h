#pragma once

#include "backends/cpu/programs/tile_runner.h"

namespace treadle::cpu::programs {

// Runs every tile, and writes the totals to the last output, which has `dtype`.
void reduce(const Run& run, Reduction reduction, DType dtype);

// Writes what a reduction gives for no elements.
void fill_with_empty_total(Reduction reduction, const Tensor& output);

}  // namespace treadle::cpu::programs
