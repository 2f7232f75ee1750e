#include "core/program.h"

#include <bit>

#include "core/float16.h"

namespace treadle {
namespace {

struct OpcodeFacts {
  std::string_view name;
  int operands;
};

#define TREADLE_FACTS(name, operands) {#name, operands},
constexpr OpcodeFacts opcode_facts[] = {TREADLE_OPCODES(TREADLE_FACTS)};
#undef TREADLE_FACTS

double rounded(double value, DType dtype) {
  const auto narrow = static_cast<float>(value);
  if (dtype == DType::float16) return float16_to_float(float_to_float16(narrow));
  if (dtype == DType::bfloat16) return bfloat16_to_float(float_to_bfloat16(narrow));
  return dtype == DType::float32 ? narrow : value;
}

}  // namespace

std::string_view name_of(Opcode opcode) {
  return opcode_facts[static_cast<size_t>(opcode)].name;
}

int operand_count(Opcode opcode) {
  return opcode_facts[static_cast<size_t>(opcode)].operands;
}

Instruction constant_instruction(const Scalar& value, DType dtype) {
  Instruction instruction{.opcode = Opcode::constant, .dtype = dtype};
  if (is_floating(dtype)) {
    instruction.immediate = std::bit_cast<uint64_t>(rounded(value.as<double>(), dtype));
  } else if (dtype == DType::boolean) {
    instruction.immediate = value.as<bool>() ? 1 : 0;
  } else {
    instruction.immediate = is_unsigned(dtype) ? value.as<uint64_t>() : value.as<int64_t>();
  }
  return instruction;
}

std::string_view name_of(Reduction reduction) {
  constexpr std::array<std::string_view, 5> names{"none", "sum", "prod", "min", "max"};
  return names[static_cast<size_t>(reduction)];
}

}  // namespace treadle
