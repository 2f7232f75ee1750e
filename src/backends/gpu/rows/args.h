#pragma once

// The variant of these kernels is the number of floats that a thread loads at once: `row_pack` if
// all rows and widths allow it, or else 1.

#include <cstdint>

#include "core/rows.h"

namespace treadle::gpu {

inline constexpr int row_pack = 4;

// The threads that share a row: a whole block, or a power of two of a warp's lanes.
struct RowTeam {
  static constexpr int max_threads = 1024;
  static constexpr int held_packs = 2;  // that each keeps in registers from one pass to the next

  int32_t threads;
};

struct NormRowsArgs {
  static constexpr const char* kernel = "norm_rows";

  InputRows input;
  OutputRows output;
  const float* gain;
  const float* bias;
  float epsilon;
  NormKind kind;
  RowTeam team;
};

struct SoftmaxRowsArgs {
  static constexpr const char* kernel = "softmax_rows";

  InputRows input;
  OutputRows output;
  bool logarithm;
  RowTeam team;
};

// The rest have blocks of this size.
inline constexpr int row_threads = 256;

// It has no variants.
struct RotaryAnglesArgs {
  static constexpr const char* kernel = "rotary_angles";

  const int32_t* positions;
  const float* frequencies;
  float magnitude;
  OutputRows angles;
};

struct RotateArgs {
  static constexpr const char* kernel = "rotate";

  InputRows heads;
  int64_t head_size;
  InputRows angles;
  OutputRows output;
};

struct TakeRowsArgs {
  static constexpr const char* kernel = "take_rows";

  InputRows input;
  const int32_t* indices;
  OutputRows output;
};

// A block takes a strip of one output row at a time.
struct PoolRowsArgs {
  static constexpr const char* kernel = "pool_rows";
  static constexpr int strip_packs = 16;

  InputRows input;
  const int64_t* bounds;  // of the runs of rows: one more than there are runs
  OutputRows output;
  Pooling pooling;
};

}  // namespace treadle::gpu
