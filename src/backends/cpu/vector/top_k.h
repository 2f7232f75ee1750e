#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace treadle::cpu {

// The indices of the `k` largest values, largest first, and the lower index first among equals.
// NaN and -infinity are never chosen, so there may be fewer. `k` is at least 1.
std::vector<int32_t> top_k(std::span<const float> values, int64_t k);

}  // namespace treadle::cpu
