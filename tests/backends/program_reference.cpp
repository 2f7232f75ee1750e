#include "backends/program_reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/backends.h"
#include "backends/program_kernels.h"
#include "core/float16.h"

namespace treadle::testing {
namespace {

__extension__ using Integer = __int128;

Number wrap(DType dtype, Integer value) {
  if (dtype == DType::boolean) return static_cast<Number>(value & 1);
  const Integer span = Integer{1} << (8 * size_of(dtype));
  value &= span - 1;
  return static_cast<Number>(!is_unsigned(dtype) && value >= span / 2 ? value - span : value);
}

Number round_to(Number value, int digits, int lowest_exponent, int highest_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int last_place = std::max(std::ilogb(value), lowest_exponent) - digits + 1;
  value = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return value != 0 && std::ilogb(value) > highest_exponent ? value * INFINITY : value;
}

std::byte* address(const Tensor& tensor, const Shape& shape, int64_t index) {
  int64_t offset = 0;
  for (int back = 1; back <= tensor.rank(); ++back) {
    const int64_t size = shape[shape.rank() - back];
    if (tensor.size(-back) > 1) offset += index % size * tensor.stride(-back);
    index /= size;
  }
  return tensor.data() + offset * size_of(tensor.dtype());
}

uint64_t integer_pow(Integer base, Integer exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  if (exponent == 0) return 1;
  const uint64_t half = integer_pow(base, exponent / 2);
  return half * half * (exponent % 2 == 1 ? static_cast<uint64_t>(base) : 1);
}

Integer of_integers(Opcode opcode, Integer x, Integer y) {
  const Integer floored = y == 0 ? 0 : (x % y + y) % y;
  const bool moves_all_out = y < 0 || y >= 64;
  switch (opcode) {
      // clang-format off
    case Opcode::negative: return -x;
    case Opcode::abs: return x < 0 ? -x : x;
    case Opcode::sign: return x < 0 ? -1 : x > 0 ? 1 : 0;
    case Opcode::add: return x + y;
    case Opcode::subtract: return x - y;
    case Opcode::multiply: return static_cast<uint64_t>(x) * static_cast<uint64_t>(y);
    case Opcode::floor_divide: return y == 0 ? 0 : (x - floored) / y;
    case Opcode::remainder: return floored;
    case Opcode::fmod: return y == 0 ? 0 : x % y;
    case Opcode::pow: return integer_pow(x, y);
    case Opcode::bitwise_invert: return ~x;
    case Opcode::bitwise_and: return x & y;
    case Opcode::bitwise_or: return x | y;
    case Opcode::bitwise_xor: return x ^ y;
    case Opcode::bitwise_left_shift: return moves_all_out ? 0 : x * (Integer{1} << y);
    default: return x >> (moves_all_out ? 64 : y);
      // clang-format on
  }
}

// A double has digits enough that rounding twice changes no narrower result.
Number of_floats(Opcode opcode, DType dtype, double x, double y) {
  switch (opcode) {
      // clang-format off
    case Opcode::negative: return -x;
    case Opcode::abs: return std::abs(x);
    case Opcode::sign: return x < 0 ? -1 : x > 0 ? 1 : x == 0 ? 0 : x;
    case Opcode::add: return x + y;
    case Opcode::subtract: return x - y;
    case Opcode::multiply: return x * y;
    case Opcode::divide: return x / y;
    case Opcode::floor: return std::floor(x);
    case Opcode::ceil: return std::ceil(x);
    case Opcode::trunc: return std::trunc(x);
    case Opcode::round: return std::nearbyint(x);
    case Opcode::sqrt: return std::sqrt(x);
    case Opcode::copysign: return std::copysign(x, y);
    case Opcode::if_positive: return x > 0 ? y : 0;
    default: return run_alone(opcode, dtype, x, y);
      // clang-format on
  }
}

Number compute(const Program& program, const Instruction& instruction, const Number* values) {
  const DType dtype = instruction.dtype;
  const Number x = values[instruction.operands[0]];
  const Number y = values[instruction.operands[1]];
  switch (instruction.opcode) {
    case Opcode::constant:
      if (is_floating(dtype)) return std::bit_cast<double>(instruction.immediate);
      return wrap(dtype, instruction.immediate);
    case Opcode::cast:
      if (is_integer(dtype) && is_integer(program.code[instruction.operands[0]].dtype)) {
        return wrap(dtype, static_cast<Integer>(x));
      }
      return cast_to(dtype, x);
      // clang-format off
    case Opcode::minimum: return std::isnan(x) || x < y ? x : y;
    case Opcode::maximum: return std::isnan(x) || x > y ? x : y;
    case Opcode::signbit: return std::signbit(x) ? 1 : 0;
    case Opcode::equal: return x == y ? 1 : 0;
    case Opcode::not_equal: return x != y ? 1 : 0;
    case Opcode::less: return x < y ? 1 : 0;
    case Opcode::less_equal: return x <= y ? 1 : 0;
    case Opcode::where: return x != 0 ? y : values[instruction.operands[2]];
    // clang-format on
    default:
      if (is_floating(dtype)) return cast_to(dtype, of_floats(instruction.opcode, dtype, x, y));
      const auto second = static_cast<Integer>(operand_count(instruction.opcode) > 1 ? y : 0);
      return wrap(dtype, of_integers(instruction.opcode, static_cast<Integer>(x), second));
  }
}

Number combine(Reduction reduction, DType dtype, Number total, Number x) {
  if (reduction == Reduction::minimum) return std::isnan(x) || x < total ? x : total;
  if (reduction == Reduction::maximum) return std::isnan(x) || x > total ? x : total;
  if (is_floating(dtype)) return reduction == Reduction::sum ? total + x : total * x;
  const Opcode opcode = reduction == Reduction::sum ? Opcode::add : Opcode::multiply;
  return wrap(dtype, of_integers(opcode, static_cast<Integer>(total), static_cast<Integer>(x)));
}

std::vector<Number> reduce(const Program& program, const std::vector<Number>& elements) {
  const DType dtype = program.code[program.results.back()].dtype;
  std::vector<Number> totals;
  for (size_t index = 0; index < elements.size(); ++index) {
    size_t rest = index;
    size_t kept = 0;
    size_t stride = 1;
    for (int axis = program.shape.rank() - 1; axis >= 0; rest /= program.shape[axis--]) {
      if ((program.reduced_axes >> axis & 1) != 0) continue;
      kept += rest % program.shape[axis] * stride;
      stride *= program.shape[axis];
    }
    if (kept == totals.size()) {
      totals.push_back(elements[index]);
    } else {
      totals[kept] = combine(program.reduction, dtype, totals[kept], elements[index]);
    }
  }
  return totals;
}

}  // namespace

Number cast_to(DType dtype, Number value) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (dtype == DType::float16) return round_to(value, 11, -14, 15);
  if (dtype == DType::bfloat16) return round_to(value, 8, -126, 127);
  if (dtype == DType::float32) return static_cast<float>(value);
  if (dtype == DType::float64) return static_cast<double>(value);
  if (std::isnan(value)) return 0;
  const Number lowest = dtype == DType::uint64 ? 0 : -0x1p63L;
  return wrap(dtype, static_cast<Integer>(std::clamp(value, lowest, lowest + (0x1p64L - 1))));
}

Number element(const Tensor& tensor, const Shape& shape, int64_t index) {
  const DType dtype = tensor.dtype();
  uint64_t bits = 0;
  std::memcpy(&bits, address(tensor, shape, index), size_of(dtype));
  if (dtype == DType::boolean) return bits != 0 ? 1 : 0;
  if (dtype == DType::float16) return float16_to_float(bits);
  if (dtype == DType::bfloat16) return bfloat16_to_float(bits);
  if (dtype == DType::float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return dtype == DType::float64 ? std::bit_cast<double>(bits) : wrap(dtype, bits);
}

void set_element(const Tensor& tensor, int64_t index, Number value) {
  const DType dtype = tensor.dtype();
  uint64_t bits = std::bit_cast<uint64_t>(static_cast<double>(value));
  if (dtype == DType::float16) bits = float_to_float16(static_cast<float>(value));
  if (dtype == DType::bfloat16) bits = float_to_bfloat16(static_cast<float>(value));
  if (dtype == DType::float32) bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (!is_floating(dtype)) bits = static_cast<uint64_t>(static_cast<Integer>(value));
  std::memcpy(address(tensor, tensor.shape(), index), &bits, size_of(dtype));
}

bool identical(Number left, Number right) {
  if (std::isnan(left) || std::isnan(right)) return std::isnan(left) && std::isnan(right);
  return left == right && std::signbit(left) == std::signbit(right);
}

Number run_alone(Opcode opcode, DType dtype, Number x, Number y) {
  const Tensor inputs[] = {Tensor::empty({}, dtype), Tensor::empty({}, dtype)};
  set_element(inputs[0], 0, x);
  set_element(inputs[1], 0, y);
  Program program;
  program.code = {{Opcode::load, dtype, {}, 0}, {Opcode::load, dtype, {}, 1}, {opcode, dtype}};
  if (operand_count(opcode) == 2) program.code[2].operands[1] = 1;
  program.results.push_back(2);
  kernels_of<ProgramKernels>(backend_for({})).run(program, Inputs(inputs, 2), {inputs, 1});
  return element(inputs[0], {}, 0);
}

std::vector<std::vector<Number>> evaluate(const Program& program, Inputs inputs) {
  std::vector<std::vector<Number>> outputs(program.results.size());
  Number values[Program::max_instructions] = {};
  for (int64_t position = 0; position < count_of(program.shape); ++position) {
    for (int index = 0; index < program.code.size(); ++index) {
      const Instruction& instruction = program.code[index];
      values[index] = instruction.opcode == Opcode::load
                          ? element(inputs[instruction.immediate], program.shape, position)
                          : compute(program, instruction, values);
    }
    for (int output = 0; output < program.results.size(); ++output) {
      outputs[output].push_back(values[program.results[output]]);
    }
  }
  if (program.reduction != Reduction::none) outputs.back() = reduce(program, outputs.back());
  return outputs;
}

}  // namespace treadle::testing
