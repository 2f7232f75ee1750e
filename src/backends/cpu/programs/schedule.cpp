#include "backends/cpu/programs/schedule.h"

#include <algorithm>
#include <bit>
#include <bitset>

namespace treadle::cpu::programs {
namespace {

constexpr uint16_t absent = 0xFFFF;

bool is_uniform(const Tensor& input) {
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.shape()[axis] != 1 && input.strides()[axis] != 0) return false;
  }
  return true;
}

bool is_16_bit_float(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}

int lane_bytes(DType dtype) {
  return lane_type(dtype) == DType::float32 ? 4 : 8;
}

// Rough, and only to decide how much work is worth a thread.
int cost_of(Opcode opcode, bool vectorized) {
  const bool series = opcode >= Opcode::exp && opcode <= Opcode::sigmoid;
  if (vectorized) return series || opcode == Opcode::logaddexp ? 6 : 1;
  return series || opcode == Opcode::pow ? 40 : 4;
}

class Lowering {
 public:
  Lowering(const Program& program, Inputs inputs, Schedule& schedule)
      : program_(program), code_(program.code), inputs_(inputs), schedule_(schedule) {}

  void run() {
    find_lane_users();
    // Loads come first, and bools are narrowed last, so as not to part the steps in between.
    for (int index = 0; index < code_.size(); ++index) {
      if (code_[index].opcode == Opcode::load) load(index);
    }
    for (int index = 0; index < code_.size(); ++index) {
      if (code_[index].opcode != Opcode::load) settle(index, compute(code_[index]));
    }
    for (int output = 0; output < program_.results.size(); ++output) {
      Forms& forms = forms_[program_.results[output]];
      if (program_.reduction != Reduction::none && output == program_.results.size() - 1) {
        schedule_.reduced = forms.lanes;
        break;
      }
      if (forms.stored == absent) forms.stored = narrow(forms.lanes, DType::boolean);
      schedule_.stores.push_back(forms.stored);
    }
  }

 private:
  // The values of an instruction: in its own dtype, and in lanes. Either may be absent if unused.
  struct Forms {
    uint16_t stored;
    uint16_t lanes;
  };

  // Those beyond what a kernel reads repeat the first. The padding lets them travel in a register.
  struct alignas(8) Operands {
    uint16_t x, y, z;
  };

  // Such a cast reads its operand as it is stored, which saves a step.
  bool converts_integer(const Instruction& instruction) const {
    return instruction.opcode == Opcode::cast && instruction.dtype != DType::boolean &&
           is_integer(code_[instruction.operands[0]].dtype);
  }

  void find_lane_users() {
    for (const Instruction& instruction : code_) {
      if (instruction.opcode == Opcode::load || converts_integer(instruction)) continue;
      const int count = operand_count(instruction.opcode);
      for (int operand = 0; operand < count; ++operand) {
        needs_lanes_[instruction.operands[operand]] = true;
      }
    }
    if (program_.reduction != Reduction::none) needs_lanes_[program_.results.back()] = true;
  }

  uint16_t add_value(int64_t bytes, bool uniform, Opcode float_opcode = Opcode::load) {
    // Filled where it lies: copying what was just written in pieces would stall the processor.
    const int index = schedule_.values.push_back({});
    Value& value = schedule_.values[index];
    value.bytes = static_cast<uint8_t>(bytes);
    value.uniform = uniform;
    value.float_opcode = float_opcode;
    return index;
  }

  uint16_t add_step(Kernel kernel, int64_t bytes, Operands operands,
                    Opcode float_opcode = Opcode::load, int cost = 1) {
    const auto& values = schedule_.values;
    const auto [x, y, z] = operands;
    const bool uniform = values[x].uniform && values[y].uniform && values[z].uniform;
    const uint16_t result = add_value(bytes, uniform, float_opcode);
    (uniform ? schedule_.uniform_steps : schedule_.steps).push_back({kernel, result, {x, y, z}});
    if (!uniform) schedule_.cost += cost;
    return result;
  }

  uint16_t convert(Kernel kernel, int64_t bytes, uint16_t value) {
    return add_step(kernel, bytes, {value, value, value});
  }

  uint16_t widen(uint16_t value, DType dtype) {
    if (lane_type(dtype) == DType::float32) return convert(vector_widening(dtype), 4, value);
    return convert(plain_conversion(dtype, DType::int64), 8, value);
  }

  uint16_t narrow(uint16_t value, DType dtype) {
    const bool floats = lane_type(dtype) == DType::float32;
    return convert(floats ? vector_narrowing(dtype) : plain_wrapping(dtype), size_of(dtype), value);
  }

  void load(int index) {
    const DType dtype = code_[index].dtype;
    const auto input = static_cast<uint8_t>(code_[index].immediate);
    if (!loaded_[input]) {
      const bool uniform = is_uniform(inputs_[input]);
      const uint16_t value = add_value(size_of(dtype), uniform);
      (uniform ? schedule_.uniform_loads : schedule_.loads).push_back({value, input});
      loaded_[input] = true;
      input_values_[input] = value;
    }
    set_forms(index, input_values_[input]);
  }

  void set_forms(int index, uint16_t stored) {
    const DType dtype = code_[index].dtype;
    forms_[index] = {stored, stored};
    if (dtype == lane_type(dtype)) return;
    forms_[index].lanes = needs_lanes_[index] ? widen(stored, dtype) : absent;
  }

  // Rounds or wraps what an instruction computed in lanes.
  void settle(int index, uint16_t value) {
    const DType dtype = code_[index].dtype;
    if (dtype == DType::boolean) {
      forms_[index] = {absent, value};
    } else {
      set_forms(index, dtype == lane_type(dtype) ? value : narrow(value, dtype));
    }
  }

  uint16_t constant(uint64_t immediate, DType dtype) {
    if (lane_type(dtype) == DType::float32) {
      const double number =
          dtype == DType::boolean ? (immediate != 0 ? 1 : 0) : std::bit_cast<double>(immediate);
      immediate = std::bit_cast<uint32_t>(static_cast<float>(number));
    }
    const uint16_t value = add_value(lane_bytes(dtype), true);
    schedule_.constants.push_back({value, immediate});
    return value;
  }

  // `dtype` is the operands'.
  uint16_t apply(Opcode opcode, DType dtype, int bytes, Operands operands) {
    if (const Kernel kernel = lane_bytes(dtype) == 4 ? vector_kernel(opcode) : nullptr) {
      return add_step(kernel, bytes, operands, opcode, cost_of(opcode, true));
    }
    const auto plain_kernel = is_integer(dtype) ? plain_integer_kernel : plain_float_kernel;
    return add_step(plain_kernel(opcode, dtype), bytes, operands, Opcode::load,
                    cost_of(opcode, false));
  }

  uint16_t cast(const Instruction& instruction) {
    const Forms forms = forms_[instruction.operands[0]];
    const DType source = code_[instruction.operands[0]].dtype;
    const DType target = instruction.dtype;
    if (target == DType::boolean) {
      return apply(Opcode::not_equal, source, 4, {forms.lanes, constant(0, source), forms.lanes});
    }
    const DType from = is_integer(source) ? source : lane_type(source);
    const auto to = [&](DType lanes) {
      const uint16_t value = is_integer(source) ? forms.stored : forms.lanes;
      if (from == lanes) return value;
      return convert(plain_conversion(from, lanes), lane_bytes(lanes), value);
    };
    if (!is_16_bit_float(target) || from == DType::float32) return to(lane_type(target));
    return convert(plain_rounding_to_odd(), 4, to(DType::float64));
  }

  // Whether it is a float to the constant power `exponent`.
  bool is_power(const Instruction& instruction, double exponent) const {
    const Instruction& second = code_[instruction.operands[1]];
    return instruction.opcode == Opcode::pow && is_floating(instruction.dtype) &&
           second.opcode == Opcode::constant && std::bit_cast<double>(second.immediate) == exponent;
  }

  uint16_t compute(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::constant) return constant(instruction.immediate, instruction.dtype);
    if (opcode == Opcode::cast) return cast(instruction);
    const int count = operand_count(opcode);
    const auto operand = [&](int index) {
      return forms_[instruction.operands[index < count ? index : 0]].lanes;
    };
    const DType dtype = code_[instruction.operands[count - 1]].dtype;
    const int bytes = lane_bytes(instruction.dtype);
    const uint16_t x = operand(0);
    if (is_power(instruction, 2) || is_power(instruction, 3)) {
      const uint16_t square = apply(Opcode::multiply, dtype, bytes, {x, x, x});
      if (is_power(instruction, 2)) return square;
      return apply(Opcode::multiply, dtype, bytes, {square, x, square});
    }
    return apply(opcode, dtype, bytes, {x, operand(1), operand(2)});
  }

  const Program& program_;
  const decltype(Program::code)& code_;
  Inputs inputs_;
  Schedule& schedule_;
  std::bitset<Program::max_instructions> needs_lanes_;
  std::bitset<Program::max_inputs> loaded_;
  uint16_t input_values_[Program::max_inputs];
  Forms forms_[Program::max_instructions];
};

}  // namespace

Schedule::Schedule(const Program& program, Inputs inputs) {
  Lowering(program, inputs, *this).run();
}

void Schedule::assign_slots() {
  for (Value& value : values) value.computed_at = never;
  for (int index = 0; index < steps.size(); ++index) {
    Value& result = values[steps[index].result];
    result.computed_at = result.last_use = index;
    for (const uint16_t operand : steps[index].operands) values[operand].last_use = index;
  }
  for (const uint16_t value : stores) values[value].last_use = never + 1;
  if (reduced >= 0) values[reduced].last_use = never + 1;

  InlineVector<int16_t, 256> busy_until;  // for each slot
  const auto take_slot = [&](Value& value, int16_t from, int16_t until) {
    const auto* idle = std::ranges::find_if(busy_until, [&](int16_t last) { return last < from; });
    value.slot = idle == busy_until.end() ? busy_until.push_back(until) : idle - busy_until.begin();
    busy_until[value.slot] = until;
    slot_bytes = std::max<int>(slot_bytes, value.bytes);
  };
  // A load keeps its slot, since the next tile may want the same elements.
  for (const Load& load : loads) take_slot(values[load.value], 0, never + 1);
  if (reduced >= 0 && values[reduced].uniform) take_slot(values[reduced], 0, never + 1);
  for (const Step& step : steps) {
    Value& result = values[step.result];
    take_slot(result, result.computed_at, result.last_use);
  }
  slot_count = busy_until.size();
}

}  // namespace treadle::cpu::programs
