#pragma once

// Consecutive float32 steps, expanded by their formulas into single SIMD operations in SSA form.

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/programs/schedule.h"

namespace treadle::cpu::programs {

enum class Primitive : uint8_t {
  // `immediate` holds the bits.
  constant,
  // `immediate` is the schedule's value.
  uniform,
  load,
  store,
  // `immediate` is the x86 instruction's.
  compare,
  round,
  shift_left,
  shift_right_signed,
  // The rest have none.
  add,
  subtract,
  multiply,
  divide,
  multiply_add,
  square_root,
  smaller,
  larger,
  bits_and,
  bits_or,
  bits_xor,
  choose,
  integer_subtract,
  integer_to_float,
};

struct Operation {
  Primitive primitive;
  std::array<int, 3> operands{-1, -1, -1};  // earlier operations, or -1
  uint32_t immediate = 0;

  auto operator<=>(const Operation&) const = default;
};

using Trace = std::vector<Operation>;

bool has_formula(Opcode opcode);

// Of the steps from `begin` to `end`, which all have formulas. Values that outlive them are stored,
// in the steps' order, so buffers may be shared just as under the interpreter.
Trace trace_steps(const Schedule& schedule, int begin, int end);

}  // namespace treadle::cpu::programs
