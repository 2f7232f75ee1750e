#pragma once

// The loops over a program's shape, cut into tiles along the inner two.

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/common/program_loops.h"
#include "backends/cpu/programs/schedule.h"

namespace treadle::cpu::programs {

inline constexpr int64_t max_tile = 1024;  // elements
// For all of a thread's slots. Most programs touch a part that fits the first-level cache.
inline constexpr int64_t scratch_bytes = 64 << 10;

// Operands are the schedule's loads, then the program's outputs.
using program_loops::max_operands;

struct Loop {
  int64_t size;
  int64_t tile = 1;  // elements in each
  int64_t tiles;     // how many; the last may be shorter
  bool reduced;
  int64_t strides[max_operands];  // in bytes
};

// The index of a tile's first element, in each loop.
using Position = std::array<int64_t, Shape::max_rank>;

struct Nest {
  // For a shape with elements, and a schedule whose slots are assigned.
  Nest(const Program& program, const Schedule& schedule, Inputs inputs, Outputs outputs);

  // Moves along the reduced loops or the others, to their tile number `index`.
  void seek(bool reduced, int64_t index, Position& position) const;
  int64_t offset(int operand, const Position& position) const {
    int64_t bytes = 0;
    for (int loop = 0; loop < loops.size(); ++loop) {
      bytes += position[loop] * loops[loop].strides[operand];
    }
    return bytes;
  }
  // A tile's columns are loop 0, and its rows loop 1.
  int64_t extent(int loop, const Position& position) const {
    return std::min(loops[loop].tile, loops[loop].size - position[loop]);
  }

  InlineVector<Loop, Shape::max_rank> loops;  // at least two, from the innermost
  int64_t slot_stride = 0;                    // bytes
  int64_t kept_tiles = 1;
  int64_t reduced_tiles = 1;
};

}  // namespace treadle::cpu::programs
