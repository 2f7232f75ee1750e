#pragma once

#include "core/function_ref.h"
#include "core/packed_weight.h"

namespace treadle {

// Packs a matrix that is worked out row by row, such as one that a file holds quantized, so that
// it never lies whole in float32. `weight` has all but its data. `read_row` is called on any
// thread, maybe twice for a row; a gated weight's rows are the gate's and then the other's.
// `done_reading` is called after every few megabytes, while no row is being read.
PackedWeight pack_rows(PackedWeight weight, FunctionRef<void(int64_t row, float* values)> read_row,
                       FunctionRef<void()> done_reading);

}  // namespace treadle
