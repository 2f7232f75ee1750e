#pragma once

// A matrix product whose left operand is never built: its element (row, step) is
// source[rows[row] + steps[step]]. With positions as rows and taps as steps this is a convolution,
// and the other way round it is the gradient of the weight.

#include <cstdint>
#include <span>

#include "core/backend.h"

namespace treadle::cpu {

inline constexpr int64_t gathered_tile_rows = 6;
inline constexpr int64_t max_gathered_width = 32;

// The columns of a panel on this instruction set.
int64_t gathered_width();
// Copies at most that many columns into [rows][width].
void pack_gathered(InputRows rows, float* panel);

struct GatheredProduct {
  const float* source = nullptr;
  std::span<const int64_t> rows;
  std::span<const int64_t> steps;
  // Column c reads the source c elements further on, up to the panel's full width.
  bool depthwise = false;
  const float* panel = nullptr;  // [steps][width]
  int64_t columns = 0;           // those of the panel that are stored
  // [width], added to each row. If null, the product is added to what the target holds.
  const float* bias = nullptr;
  float* target = nullptr;
  const int64_t* target_rows = nullptr;  // where each row starts
};

void multiply_gathered(const GatheredProduct& product);

}  // namespace treadle::cpu
