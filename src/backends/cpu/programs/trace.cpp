#include "backends/cpu/programs/trace.h"

#include <bit>
#include <limits>

namespace treadle::cpu::programs {
namespace {

// The trace that the formulas' primitives add to.
thread_local Trace* current = nullptr;

struct Floats {
  int index = -1;
};
using Mask = Floats;

Floats record(Primitive primitive, std::array<Floats, 3> operands, uint32_t immediate = 0) {
  current->push_back(
      {primitive, {operands[0].index, operands[1].index, operands[2].index}, immediate});
  return {static_cast<int>(current->size()) - 1};
}

// clang-format off
Floats pattern(uint32_t bits) { return record(Primitive::constant, {}, bits); }
Floats splat(float value) { return pattern(std::bit_cast<uint32_t>(value)); }
Floats operator+(Floats x, Floats y) { return record(Primitive::add, {x, y}); }
Floats operator-(Floats x, Floats y) { return record(Primitive::subtract, {x, y}); }
Floats operator*(Floats x, Floats y) { return record(Primitive::multiply, {x, y}); }
Floats operator/(Floats x, Floats y) { return record(Primitive::divide, {x, y}); }
Floats multiply_add(Floats x, Floats y, Floats z) { return record(Primitive::multiply_add, {x, y, z}); }
Floats square_root(Floats x) { return record(Primitive::square_root, {x}); }
Floats smaller(Floats x, Floats y) { return record(Primitive::smaller, {x, y}); }
Floats larger(Floats x, Floats y) { return record(Primitive::larger, {x, y}); }
Floats bits_and(Floats x, Floats y) { return record(Primitive::bits_and, {x, y}); }
Floats bits_or(Floats x, Floats y) { return record(Primitive::bits_or, {x, y}); }
Floats bits_xor(Floats x, Floats y) { return record(Primitive::bits_xor, {x, y}); }
Mask is_equal(Floats x, Floats y) { return record(Primitive::compare, {x, y}, 0); }
Mask is_less(Floats x, Floats y) { return record(Primitive::compare, {x, y}, 1); }
Mask is_at_most(Floats x, Floats y) { return record(Primitive::compare, {x, y}, 2); }
Floats choose(Mask mask, Floats x, Floats y) { return record(Primitive::choose, {mask, x, y}); }
Floats only_where(Mask mask, Floats x) { return bits_and(mask, x); }
Floats round_to_even(Floats x) { return record(Primitive::round, {x}, 8); }
Floats round_down(Floats x) { return record(Primitive::round, {x}, 9); }
Floats round_up(Floats x) { return record(Primitive::round, {x}, 10); }
Floats round_inward(Floats x) { return record(Primitive::round, {x}, 11); }
Floats integer_subtract(Floats x, Floats y) { return record(Primitive::integer_subtract, {x, y}); }
Floats integer_to_float(Floats x) { return record(Primitive::integer_to_float, {x}); }
template <int Bits>
Floats shift_left(Floats x) { return record(Primitive::shift_left, {x}, Bits); }
template <int Bits>
Floats shift_right_signed(Floats x) { return record(Primitive::shift_right_signed, {x}, Bits); }
// clang-format on

// Reuses the mask of a bool that was just made from one.
Mask is_true(Floats x) {
  const auto [primitive, operands, immediate] = (*current)[x.index];
  const bool from_mask =
      primitive == Primitive::bits_and && (*current)[operands[0]].primitive == Primitive::compare &&
      (*current)[operands[1]] ==
          Operation{.primitive = Primitive::constant, .immediate = std::bit_cast<uint32_t>(1.0F)};
  return from_mask ? Mask{operands[0]} : is_less(splat(0), x);
}

#include "backends/cpu/programs/formulas-inl.h"

// A formula must be inlined, so it can't be called through a pointer that isn't a constant.
template <auto formula>
Floats apply_formula(const Floats* operands) {
  if constexpr (std::is_invocable_v<decltype(formula), Floats>) {
    return formula(operands[0]);
  } else if constexpr (std::is_invocable_v<decltype(formula), Floats, Floats>) {
    return formula(operands[0], operands[1]);
  } else {
    return formula(operands[0], operands[1], operands[2]);
  }
}

Floats apply(Opcode opcode, const Floats* operands) {
#define TREADLE_CASE(name) \
  if (opcode == Opcode::name) return apply_formula<&formulas::name>(operands);
  TREADLE_FORMULA_OPCODES(TREADLE_CASE)
#undef TREADLE_CASE
  return {};
}

}  // namespace

bool has_formula(Opcode opcode) {
#define TREADLE_CASE(name) opcode == Opcode::name ||
  return TREADLE_FORMULA_OPCODES(TREADLE_CASE) false;
#undef TREADLE_CASE
}

Trace trace_steps(const Schedule& schedule, int begin, int end) {
  Trace trace;
  current = &trace;
  std::vector<Floats> traced(schedule.values.size());
  for (int index = begin; index < end; ++index) {
    const Step& step = schedule.steps[index];
    Floats operands[3];
    for (int operand = 0; operand < 3; ++operand) {
      const uint16_t value = step.operands[operand];
      if (traced[value].index < 0) {
        const bool uniform = schedule.values[value].uniform;
        traced[value] = record(uniform ? Primitive::uniform : Primitive::load, {}, value);
      }
      operands[operand] = traced[value];
    }
    const Value& result = schedule.values[step.result];
    traced[step.result] = apply(result.float_opcode, operands);
    if (result.last_use >= end) record(Primitive::store, {traced[step.result]}, step.result);
  }
  current = nullptr;
  return trace;
}

}  // namespace treadle::cpu::programs
