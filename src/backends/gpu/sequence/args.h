#pragma once

#include <cstdint>

#include "treadle/dtype.h"

namespace treadle::gpu::sequence {

// Values are float32, float64, int64 or uint64. The first `wanted` positions of each row's stable
// order go to `positions`, whose rows are contiguous.
struct Ordering {
  const void* values = nullptr;
  DType dtype = DType::float32;
  bool fits_int32 = false;  // of int64 values, which then sort faster
  bool descending = false;
  int64_t rows = 0;
  int64_t length = 0;
  int64_t stride = 0;
  int64_t wanted = 0;
  // A flag for each row, or null for all of them. The positions of the others are unspecified.
  const uint8_t* needed = nullptr;
  int64_t* positions = nullptr;
};

// The variants of the two sorting kernels. An entry is a key and a position, of 32 or 64 bits each.
inline constexpr int narrow_entries = 0;
inline constexpr int wide_entries = 1;

inline constexpr int sort_threads = 512;
inline constexpr int sort_slots = 2048;  // of a block
inline constexpr int merge_threads = 256;
inline constexpr int merge_slots = 1024;

// Rows as sorted runs. A run holds the first `wanted` entries, at most, of `span` positions.
struct Runs {
  void* entries = nullptr;
  int64_t span = 0;   // a power of two
  int64_t pitch = 0;  // entries from one row to the next
};

// Makes runs of at most `sort_slots`, or the positions if one run spans a row.
struct SortRuns {
  static constexpr const char* kernel = "sort_runs";
  Ordering ordering;
  Runs runs;
};

// Joins pairs of runs, into `merged` or, if a pair spans a row, into the positions.
struct MergeRuns {
  static constexpr const char* kernel = "merge_runs";
  Ordering ordering;
  Runs runs;
  void* merged = nullptr;
};

inline constexpr int64_t extreme_part = 1024;

// Finds the best position in each part of a row's contenders, or -1 if it has none. A part is
// `extreme_part` of them, and has `lanes` threads: a power of two, within a warp.
struct FindExtremes {
  static constexpr const char* kernel = "find_extremes";
  const void* values = nullptr;
  DType dtype = DType::float32;
  bool largest = false;
  bool skip_nan = false;
  int lanes = 1;
  int64_t rows = 0;
  int64_t length = 0;
  const int64_t* contenders = nullptr;  // what a round before found, or null for every position
  int64_t contender_count = 0;          // in each row
  int64_t* found = nullptr;
  uint32_t* alarm = nullptr;  // if not null, it is set for each -1
};

struct SearchSorted {
  static constexpr const char* kernel = "search_sorted";
  const void* sorted = nullptr;
  const void* values = nullptr;
  DType dtype = DType::float32;
  bool after_equals = false;
  int64_t length = 0;
  int64_t count = 0;
  int64_t* positions = nullptr;
};

// Steps of a recurrence: total × factor × 2^exponent + term. Any of the three may be null.
struct Steps {
  void* factors = nullptr;
  int32_t* exponents = nullptr;
  void* terms = nullptr;
};

inline constexpr int scan_lane_steps = 4;  // that a lane loads at once

// [outer, length, inner] operands, cut along the middle axis into pieces. A thread, or else a warp,
// goes along one column of a piece. The kernels' variant is the dtype, with uint64 for int64 too.
struct ScanPieces {
  Steps steps;
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;
  int64_t piece = 0;
  bool by_warps = false;
};

// Joins each piece's steps into one of `joined`: [outer, pieces, inner], in 64 bits.
struct JoinPieces {
  static constexpr const char* kernel = "join_pieces";
  ScanPieces pieces;
  Steps joined;
};

struct RunPieces {
  static constexpr const char* kernel = "run_pieces";
  ScanPieces pieces;
  const void* totals = nullptr;  // after each piece, laid out as `joined`; null if there is one
  void* result = nullptr;
};

}  // namespace treadle::gpu::sequence
