#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

// Finds when each token is spoken. `scores` is cross-attention before its softmax: float32,
// [heads, tokens, positions], with positions adjacent in memory. Returns each token's first
// position; they never decrease, and the first is 0.
std::vector<int64_t> align_tokens(const Tensor& scores);

// Pairs of a token and a position, from the first of each to the last.
using AlignmentPath = std::vector<std::pair<int64_t, int64_t>>;

// The whole path, through the tokens from `begin` up to `end` and counting from there. The other
// tokens only help to tell how much attention is usual at a position. It is empty if there are no
// positions. `filter_width` is how many positions a median smooths over.
AlignmentPath alignment_path(const Tensor& scores, int64_t begin, int64_t end, int filter_width);

}  // namespace treadle
