#pragma once

#include <cstdint>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

// Finds when each token is spoken. `scores` is cross-attention before its softmax: float32,
// [heads, tokens, positions], with positions adjacent in memory. Returns each token's first
// position; they never decrease, and the first is 0.
std::vector<int64_t> align_tokens(const Tensor& scores);

}  // namespace treadle
