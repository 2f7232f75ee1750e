#pragma once

#include <optional>
#include <span>
#include <vector>

#include "models/model.h"

namespace treadle {

// On the CPU.
struct ForcedPass {
  // Cross-attention before the softmax: [heads, tokens, memory positions], by layer and then head.
  Tensor scores;
  // Of each token but the first, after those before it.
  std::vector<float> probabilities;
};

// Runs the decoder over given tokens, outside any batch, to see where some of its heads look. With
// `among`, probabilities are shared among the tokens below that one, and the rest have none.
ForcedPass forced_pass(const Model& model, const Memory& memory, std::span<const int32_t> tokens,
                       std::vector<HeadIndex> heads, std::optional<int32_t> among = {});

}  // namespace treadle
