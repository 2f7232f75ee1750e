#pragma once

// The notation of `einsum`.

#include <array>
#include <string_view>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

// A number for each axis: first those that "..." can stand for, then the letters in ASCII order.
using Labels = std::vector<int>;
inline constexpr int label_count = Shape::max_rank + 52;

inline constexpr size_t max_subscripted_operands = 64;

struct Subscripts {
  std::vector<Labels> operands;
  Labels output;
  std::array<int64_t, label_count> sizes;  // broadcast; 1 for a label that isn't used
};

// Throws unless the text fits the operands' shapes.
Subscripts parse_subscripts(std::string_view text, const Tensors& operands, std::string_view op);

}  // namespace treadle
