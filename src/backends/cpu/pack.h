#pragma once

// What reads a checkpoint's tensors, which may have any strides and alignment. It runs on the CPU
// whatever device the model is for.

#include "core/function_ref.h"
#include "core/inputs.h"
#include "core/rows.h"

namespace treadle::cpu {

int64_t packed_bytes(const PackedView& weight);
// `parts` are floating-point matrices, stacked in order.
void pack(Inputs parts, const PackedView& weight);
// The same for rows that `read_row` gives, as in ops/packing.h.
void pack(FunctionRef<void(int64_t row, float* values)> read_row, FunctionRef<void()> done_reading,
          const PackedView& weight);
void to_float32(const Tensor& input, float* output);

}  // namespace treadle::cpu
