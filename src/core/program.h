#pragma once

// A fused program: element-wise instructions in SSA form, with an optional trailing reduction.
// Every element-wise op, cast, copy, fill and reduction is one, and the compiler joins them.

#include <array>
#include <cstdint>
#include <string_view>

#include "core/inline_vector.h"
#include "core/opcodes.h"
#include "treadle/scalar.h"
#include "treadle/tensor.h"

namespace treadle {

std::string_view name_of(Opcode opcode);
int operand_count(Opcode opcode);

// Each result is rounded or wrapped to `dtype`, so fusing changes no value.
struct Instruction {
  Opcode opcode = Opcode::constant;
  DType dtype = DType::float32;
  std::array<uint8_t, 3> operands{};  // earlier instructions; the unused are 0
  uint64_t immediate = 0;

  bool operator==(const Instruction&) const = default;
};

// `value` must be within the range of an integer dtype.
Instruction constant_instruction(const Scalar& value, DType dtype);

std::string_view name_of(Reduction reduction);

// Runs once for each position of `shape`. Inputs broadcast to it, and outputs have it, with any
// strides. At each position all loads come before all stores, so an output may be the same view as
// an input; otherwise they don't overlap.
struct Program {
  static constexpr int max_instructions = 128;
  static constexpr int max_inputs = 16;
  static constexpr int max_outputs = 8;

  Shape shape;
  InlineVector<Instruction, max_instructions> code;
  // The instruction that each output stores. Their dtypes match.
  InlineVector<uint8_t, max_outputs> results;
  // Applies to the last result. Its output is contiguous over the axes that remain, whatever shape
  // it has.
  Reduction reduction = Reduction::none;
  uint32_t reduced_axes = 0;  // a bit for each

  bool operator==(const Program&) const = default;
};

}  // namespace treadle
