#pragma once

// A program as steps. Conversions become steps of their own, and whatever is the same at every
// position is set apart, to be computed once.

#include <cstdint>

#include "backends/cpu/programs/step.h"
#include "core/inline_vector.h"
#include "core/op.h"
#include "core/program.h"

namespace treadle::cpu::programs {

// An instruction gives at most four: two in a conversion, then its own dtype, then lanes again.
inline constexpr int max_values = 4 * Program::max_instructions;

inline constexpr int16_t never = max_values;

struct Value {
  uint8_t bytes;  // of each element
  bool uniform;   // the same at every position
  // What computes it from float32 lanes, into float32 lanes; otherwise `load`.
  Opcode float_opcode;
  uint8_t slot;  // the tile-sized buffer that it may use, unless it is uniform
  // Indices of steps. Loads and uniform values are `never` computed, and a value that is stored or
  // reduced is last used after that.
  int16_t computed_at;
  int16_t last_use;
};

struct Load {
  uint16_t value;
  uint8_t input;
};

struct Constant {
  uint16_t value;
  uint64_t bits;
};

struct Schedule {
  Schedule(const Program& program, Inputs inputs);

  // Lets values share buffers, which only a run over tiles needs.
  void assign_slots();

  InlineVector<Value, max_values> values;
  InlineVector<Constant, Program::max_instructions> constants;
  InlineVector<Load, Program::max_inputs> uniform_loads;
  InlineVector<Step, max_values> uniform_steps;
  InlineVector<Load, Program::max_inputs> loads;
  InlineVector<Step, max_values> steps;
  // For each output but a reduction's, a value of its dtype.
  InlineVector<uint16_t, Program::max_outputs> stores;
  int reduced = -1;  // a value in lanes
  int slot_count = 0;
  int slot_bytes = 4;  // for each element
  int cost = 0;        // of the steps for one position, in additions
};

}  // namespace treadle::cpu::programs
