#pragma once

#include "core/backend.h"

namespace treadle::cpu {

// Applies the bias, activation, gate and residual to `sums`, the products of whole panels from
// `first_row` and `first_column` on, and writes that part of the output.
void apply_epilogue(const LinearArgs& args, InputRows sums, int64_t first_row,
                    int64_t first_column);

}  // namespace treadle::cpu
