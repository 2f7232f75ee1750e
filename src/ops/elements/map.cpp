#include "ops/elements/map.h"

#include <cmath>

#include "backends/program_kernels.h"
#include "core/float16.h"
#include "core/storage.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "treadle/values.h"

namespace treadle::elements {
namespace {

struct Argument {
  int input = -1;  // or else it is the number
  Scalar number = false;

  bool operator==(const Argument&) const = default;
};

struct MapParameters {
  ElementFunction function;
  DType working = DType::float32;  // what the operands are converted to
  std::array<Argument, 3> arguments;
  Shape shape;
  DType result = DType::float32;
  AxisOrder order = 0;
  Device device;  // if no operand is a tensor

  bool operator==(const MapParameters&) const = default;
};

std::string_view name_of(const ElementFunction& function) {
  return function.name.empty() ? name_of(function.opcode) : function.name;
}

// Its inputs are the operands that are tensors. Call has checked them.
struct Map final : ValueOp<Map, MapParameters> {
  std::string_view name() const override { return name_of(function); }
  OutputTypes check(Inputs /*inputs*/) const override { return TensorType{shape, result, order}; }
  Device device_for(Inputs inputs) const override {
    return inputs.empty() ? device : Op::device_for(inputs);
  }

  bool lower(Inputs inputs, Outputs /*outputs*/, Program& program) const override {
    auto& code = program.code;
    const auto as = [&](int value, DType dtype) -> uint8_t {
      if (code[value].dtype == dtype) return value;
      return code.push_back({Opcode::cast, dtype, {static_cast<uint8_t>(value)}});
    };
    Instruction last{function.opcode,
                     function.domain == Domain::compared ? DType::boolean : working};
    for (int i = 0; i < operand_count(function.opcode); ++i) {
      const auto& [input, number] = arguments[i];
      const int value = code.push_back(
          input < 0 ? constant_instruction(number, working)
                    : Instruction{Opcode::load, inputs[input].dtype(), {}, uint64_t(input)});
      last.operands[i] = as(value, dtype_of_operand(i));
    }
    program.results.push_back(
        as(function.opcode == Opcode::cast ? last.operands[0] : code.push_back(last), result));
    program.shape = shape;
    return true;
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    Program program;
    lower(inputs, outputs, program);
    kernels_of<ProgramKernels>(backend).run(program, inputs, outputs);
  }

  Kept keeps(Positions wanted) const override {
    const int reads = reads_for(wanted);
    Kept kept{.outputs = {(reads & y) != 0 ? 1U : 0U}};
    for (int i = 0; i < 2; ++i) {
      if ((reads >> i & 1) != 0 && arguments[i].input >= 0) {
        kept.inputs.bits |= Positions::bit(arguments[i].input);
      }
    }
    return kept;
  }

  Tensors gradients(const Backward& backward) const override {
    const int reads = reads_for(backward.wanted);
    const auto operand = [&](int i) {
      if ((reads >> i & 1) == 0) return Tensor();
      const auto& [input, number] = arguments[i];
      return input < 0 ? full({}, number, working, backward.gradient().device())
                       : astype(backward.inputs[input], dtype_of_operand(i));
    };
    const Point point{backward.gradient(), operand(0), operand(1), backward.outputs[0],
                      arguments[1].input < 0 ? &arguments[1].number : nullptr};
    Tensors found(backward.inputs.size());
    for (int i = 0; i < 3; ++i) {
      if (is_wanted(i, backward.wanted) && function.partials[i].rule != nullptr) {
        found[arguments[i].input] = function.partials[i].rule(point);
      }
    }
    return found;
  }

 private:
  DType dtype_of_operand(int i) const {
    return function.opcode == Opcode::where && i == 0 ? DType::boolean : working;
  }
  bool is_wanted(int i, Positions wanted) const {
    return arguments[i].input >= 0 && wanted.has(arguments[i].input);
  }
  int reads_for(Positions wanted) const {
    int reads = 0;
    for (int i = 0; i < 3; ++i) reads |= is_wanted(i, wanted) ? function.partials[i].reads : 0;
    return reads;
  }
};

DType working_dtype(const ElementFunction& function, DType promoted) {
  const auto refuse = [&](std::string_view needed) {
    fail<DTypeError>("{}: needs {}, not {}", name_of(function), needed, promoted);
  };
  const Domain domain = function.domain;
  if (domain == Domain::numbers && promoted == DType::boolean) refuse("numbers");
  if (domain == Domain::bits && is_floating(promoted)) refuse("integers or bools");
  if (domain == Domain::integers && !is_integer(promoted)) refuse("integers");
  return domain == Domain::reals && !is_floating(promoted) ? DType::float32 : promoted;
}

// A comparison has no use for a narrow dtype, and widens rather than round an integer.
DType promoted(const ElementFunction& function, const Operand& left, const Operand& right) {
  const DType dtype = result_type(left, right);
  if (function.domain != Domain::compared) return dtype;
  for (const Operand* operand : {&left, &right}) {
    if (const Tensor* tensor = operand->tensor()) {
      if (is_floating(dtype) && is_integer(tensor->dtype())) return DType::float64;
    } else if (!fits(operand->scalar(), dtype)) {
      return result_type(dtype, operand->scalar().default_dtype());
    }
  }
  return dtype;
}

// A factor or divisor that float16 can't hold, such as a loss scale, may give a result that it can.
bool scales_beyond_float16(Opcode opcode, const Scalar& number) {
  const double size = std::abs(number.as<double>());
  return (opcode == Opcode::multiply || opcode == Opcode::divide) &&
         (size > largest_float16 || (size > 0 && size < 0x1p-14));
}

// An op, and the tensors that go with it.
template <size_t Count>
struct Call {
  Map op;
  std::array<TensorReference, Count> tensors;
  size_t count = 0;

  Call(const ElementFunction& function, DType dtype,
       const std::array<const Operand*, Count>& operands) {
    op.function = function;
    op.working = working_dtype(function, dtype);
    op.result = function.domain == Domain::compared ? DType::boolean : op.working;
    for (size_t i = 0; i < Count; ++i) {
      if (const Tensor* tensor = operands[i]->tensor()) {
        if (!tensor->defined()) require_defined(*tensor, op.name());
        op.shape = count == 0 || tensor->shape() == op.shape
                       ? tensor->shape()
                       : broadcast_shapes(op.shape, tensor->shape(), op.name());
        op.arguments[i].input = static_cast<int>(count);
        tensors[count++] = *tensor;
      } else {
        op.arguments[i].number = operands[i]->scalar();
        if (op.working == DType::float16 &&
            scales_beyond_float16(function.opcode, op.arguments[i].number)) {
          op.working = DType::float32;
        }
        if (fits(op.arguments[i].number, op.working)) continue;
        fail<ArgumentError>("{}: {} is out of range for {}", op.name(),
                            to_string(op.arguments[i].number), op.working);
      }
    }
  }

  Inputs inputs() const { return {tensors.data(), count}; }

  // The result's axes lie in memory as those of its first operand of full size do.
  Tensor compute() {
    for (const Tensor& tensor : inputs()) {
      if (op.shape.rank() < 2 || tensor.shape() != op.shape) continue;
      op.order = order_of(tensor);
      if (op.order != 0 || tensor.is_contiguous()) break;
    }
    return dispatch(op, inputs());
  }

  void aim_at(const TensorType& type) {
    if (op.shape.rank() > type.shape.rank() ||
        broadcast_shapes(type.shape, op.shape, op.name()) != type.shape) {
      fail<ArgumentError>("{}: shape {} doesn't fit a target of shape {}", op.name(), op.shape,
                          type.shape);
    }
    op.shape = type.shape;
    op.result = type.dtype;
    op.order = type.order;
    op.device = type.device;
  }

  void write_to(Tensor& target) {
    aim_at({target.shape(), target.dtype(), 0, target.device()});
    if (!tracks(inputs()) && !tracks({target})) return dispatch_into(op, inputs(), target);
    for (const Tensor& input : inputs()) require_same_device(target, input, op.name());
    target = dispatch(op, inputs());
  }
};

ElementFunction conversion(std::string_view name) {
  return {Opcode::cast, Domain::anything, {unchanged}, name};
}

void require_writable(std::string_view name, const Tensor& target, const Operand& value) {
  require_defined(target, name);
  const Tensor* source = value.tensor();
  if (tracks({target}) || (source != nullptr && tracks({*source}))) {
    require_rebindable(target, name);
  }
}

}  // namespace

Tensor map(const ElementFunction& function, const Tensor& x) {
  const Operand operand(x);
  return Call<1>(function, x.dtype(), {&operand}).compute();
}

Tensor map(const ElementFunction& function, const Operand& left, const Operand& right) {
  return Call<2>(function, promoted(function, left, right), {&left, &right}).compute();
}

Tensor map(const ElementFunction& function, const Tensor& condition, const Operand& left,
           const Operand& right) {
  const Operand first(condition);
  return Call<3>(function, result_type(left, right), {&first, &left, &right}).compute();
}

Tensor& update(const ElementFunction& function, Tensor& target, const Operand& value) {
  require_writable(name_of(function), target, value);
  const Operand own(target);
  Call<2> call(function, result_type(own, value), {&own, &value});
  const DType dtype = call.op.working;
  if (is_floating(dtype) != is_floating(target.dtype()) ||
      is_integer(dtype) != is_integer(target.dtype())) {
    fail<DTypeError>("{}: the result is {}, and can't be written in place to {}", call.op.name(),
                     dtype, describe(target));
  }
  call.write_to(target);
  return target;
}

Tensor convert(std::string_view name, const Operand& value, const TensorType& type) {
  Call<1> call(conversion(name), type.dtype, {&value});
  call.aim_at(type);
  return dispatch(call.op, call.inputs());
}

bool fits(const Scalar& number, DType dtype) {
  if (!is_integer(dtype)) return true;
  const int bits = static_cast<int>(8 * size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1);
  if (const double* real = std::get_if<double>(&number.value())) {
    const double limit = std::ldexp(1.0, bits);
    return std::trunc(*real) >= (is_unsigned(dtype) ? 0 : -limit) && *real < limit;
  }
  if (number.default_dtype() == DType::uint64) return bits == 64;
  const auto value = number.as<int64_t>();
  if (value < 0) return !is_unsigned(dtype) && value >> bits == -1;
  return bits == 64 || value >> bits == 0;
}

}  // namespace treadle::elements

namespace treadle {

void assign(Tensor& target, Operand value) {
  // The last part of `x[i] += y` in Python, which has been done already.
  const Tensor* source = value.tensor();
  if (source != nullptr && source->defined() && same_view(*source, target) &&
      source->history().node == target.history().node && target.storage()->writable()) {
    return;
  }
  elements::require_writable("assign", target, value);
  elements::Call<1>(elements::conversion("assign"), target.dtype(), {&value}).write_to(target);
}

void assign(Tensor&& view, Operand value) {
  assign(view, value);
}

}  // namespace treadle
