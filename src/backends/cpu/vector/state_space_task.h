#pragma once

#include "backends/state_space_kernels.h"

namespace treadle::cpu {

// Some channels of one sequence.
struct ChannelBlock {
  static constexpr int64_t most = 128;

  StateSpan span;  // whose state starts at the first of them
  int64_t first = 0;
  int64_t count = 0;
};

// Where the backward pass of a block works.
struct ScanWorkspace {
  float* history;         // [rows + 1][state size][ChannelBlock::most]
  float* state_gradient;  // laid out as the block's state
  OutputRows shares;      // [rows, 2 × state size]: its part of the gradients of b and c
};

}  // namespace treadle::cpu
