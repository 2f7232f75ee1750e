#pragma once

#include "backends/cpu/packed_layout.h"

namespace treadle::cpu {

// Turns a float32 panel, which it overwrites, into an int8 panel. The layout's means and spreads
// must be set.
void quantize_panel(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel);

// Quantizes one row of activations, times the layout's spreads, block by block. `bytes` has room
// for `inputs` rounded up to 16. Returns the row's product with the means, which isn't finite if
// the row isn't.
float quantize_row(const float* row, int64_t inputs, const PackedLayout& layout, bool signed_bytes,
                   std::byte* bytes, ActivationBlock* blocks);

}  // namespace treadle::cpu
