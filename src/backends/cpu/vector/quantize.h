#pragma once

#include <span>

#include "backends/cpu/packed_layout.h"

namespace treadle::cpu {

// Turns a float32 panel of the layout's depth, which it overwrites, into an integer panel. The
// layout's means and spreads must be set.
void quantize_panel(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel);

// Quantizes one row of activations, times the layout's spreads and mixed, block by block. `levels`
// has room for `inputs` rounded up to 16. Returns the row's product with the means, which isn't
// finite if the row isn't.
float quantize_row(const float* row, int64_t inputs, const PackedLayout& layout, bool signed_bytes,
                   std::byte* levels, ActivationBlock* blocks);

// Applies the H of packed_layout.h.
void mix_inputs(std::span<float> values);

// Smaller scales would have no finite reciprocal.
inline constexpr float min_scale = 1e-30F;

}  // namespace treadle::cpu
