#pragma once

// What the interpreter and the generated kernels are told.

#include <cstdint>

#include "core/opcodes.h"
#include "treadle/dtype.h"

namespace treadle::gpu::programs {

// A value of any dtype: the bits that memory holds, and zeros above them.
using Word = uint64_t;

inline constexpr int max_loops = 10;
inline constexpr int max_operands = 24;
inline constexpr int max_results = 8;
inline constexpr int max_steps = 128;
inline constexpr int max_threads = 256;
// A thread takes a group of this many neighbours along loop 0. A row's last group may be short.
inline constexpr int group_size = 4;

struct Extent {
  int64_t size;  // loop 0 counts groups
  // For a position below 2³¹, position / size = ((position × multiplier >> 32) + position) >>
  // shift.
  uint32_t multiplier;
  uint32_t shift;
};

// Neighbouring loops, whose positions are numbered with the first as the innermost.
struct Space {
  int32_t first;
  int32_t end;
  int64_t count;
};

// Without a reduction, every loop is kept. With one, a thread's index has three fields, from the
// lowest: `low_bits` of its lane among those that share a total, `kept_bits` that say which total,
// and the rest of its lane. The grid's y splits each total further.
struct Walk {
  Extent loops[max_loops];
  int64_t row_length;  // of loop 0, in elements
  Space kept;
  Space reduced;
  int32_t low_bits;
  int32_t kept_bits;
  Word* partials;      // [split][kept position][total], if there are splits
  uint32_t* counters;  // for each block along x
};

// Whether a group has one total, and not one for each element.
constexpr bool reduces_groups(const Walk& walk) {
  return walk.reduced.first == 0;
}

// Loads come first, then stores, then a reduction's output.
struct Operand {
  unsigned char* data;
  int64_t strides[max_loops];  // in bytes, between elements
};

// A program's instructions.
struct Listing {
  // A constant's value, a load's operand, or else a byte for each step that is read.
  Word fields[max_steps];
  Opcode opcodes[max_steps];
  DType dtypes[max_steps];
  DType operand_dtypes[max_operands];
  uint8_t results[max_results];
  int32_t steps;
  int32_t loads;
  int32_t stores;
  int32_t operands;
  Reduction reduction;
  uint8_t unused[7];
};

constexpr int step_read(Word field, int index) {
  return static_cast<int>(field >> 8 * index & 0xFF);
}

struct ProgramArgs {
  static constexpr const char* kernel = "program";

  Walk walk;
  Operand operands[max_operands];
  Listing listing;
};

// Positions and offsets have 64 bits in a `wide` kernel, and otherwise 32.
constexpr int program_variant(bool reduces, bool wide) {
  return (reduces ? 1 : 0) + (wide ? 2 : 0);
}

// How a generated kernel reaches an operand's whole groups.
enum class Access : uint8_t {
  strided,
  packed,    // in one piece, at a multiple of its size or of 16 bytes
  repeated,  // loaded once
};

}  // namespace treadle::gpu::programs
