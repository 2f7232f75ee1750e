#pragma once

#include <cstdint>

#include "backends/state_space_args.h"

namespace treadle::gpu::state_space {

inline constexpr int convolution_threads = 128;

// Some rows of a span, from its row `begin` on.
struct Piece {
  StateSpan span;
  int64_t begin = 0;
};

// A block for each piece (x) and each `convolution_threads` channels (y). Pieces are no shorter
// than the state, so only a span's first one reads it, and that one updates it.
struct Convolve {
  static constexpr const char* kernel = "causal_convolution";
  InputRows input;
  InputRows taps;
  const float* bias = nullptr;
  bool silu = false;
  const Piece* pieces = nullptr;
  int64_t piece_rows = 0;
  int64_t state_offset = 0;
  OutputRows output;
};

// A block takes one span (x) and `scan_channels` (y). Each channel has a thread in each group, and
// together they hold `held_states` of its states at a time.
inline constexpr int scan_channels = 32;
inline constexpr int scan_groups = 4;
inline constexpr int scan_threads = scan_channels * scan_groups;
inline constexpr int thread_states = 4;
inline constexpr int held_states = scan_groups * thread_states;
// The backward pass keeps the states of this many rows in registers.
inline constexpr int recalled_rows = 8;

// As in ScanArgs.
struct ScanOperands {
  InputRows x;
  InputRows delta;
  InputRows a;
  InputRows b;
  InputRows c;
  bool softplus = false;
  const StateSpan* spans = nullptr;
  int64_t state_offset = 0;
};

struct Scan {
  static constexpr const char* kernel = "selective_scan";
  ScanOperands operands;
  const float* d = nullptr;
  InputRows z;
  OutputRows output;
};

// The blocks' parts of the gradients that sum over spans or channels.
struct Shares {
  int64_t spans = 0;
  int64_t channel_blocks = 0;
  float* a = nullptr;  // [spans, state size, channels]
  float* b = nullptr;  // [channel blocks, rows, state size], as is `c`
  float* c = nullptr;
};

struct ScanBackward {
  static constexpr const char* kernel = "selective_scan_backward";
  ScanOperands operands;
  ScanGradients gradients;
  // [rows / recalled_rows + spans, held_states, channels]: the states before each few rows.
  float* checkpoints = nullptr;
  Shares shares;
};

struct AddShares {
  static constexpr const char* kernel = "add_scan_shares";
  Shares shares;
  ScanGradients gradients;
};

}  // namespace treadle::gpu::state_space
