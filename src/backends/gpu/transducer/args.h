#pragma once

// The variant of a kernel that takes a dtype is that dtype's number.

#include "backends/transducer_args.h"

namespace treadle::gpu::transducer {

using namespace treadle::transducer;

// In these four a warp takes a row at a time.
inline constexpr int row_threads = 256;

struct Score : ScoreArgs {
  static constexpr const char* kernel = "transducer_score";
};

struct Gradient : GradientArgs {
  static constexpr const char* kernel = "transducer_gradient";
};

struct Join : JoinArgs {
  static constexpr const char* kernel = "transducer_join";
};

struct JoinBackward : JoinArgs {
  static constexpr const char* kernel = "transducer_join_backward";
  void* gradient = nullptr;
};

inline constexpr int sweep_threads = 256;

// A block for each utterance (x) and direction (y), the backward one first.
struct Sweep : SweepArgs {
  static constexpr const char* kernel = "transducer_sweep";
};

// A thread for each cell.
struct Weigh : SweepArgs {
  static constexpr const char* kernel = "transducer_weigh";
};

}  // namespace treadle::gpu::transducer
