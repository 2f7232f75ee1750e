#include <limits>

#include "ops/elements/map.h"

namespace treadle {
namespace {

using namespace elements;

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor compare(std::string_view name, Opcode opcode, const Operand& left, const Operand& right) {
  const ElementFunction function{opcode, Domain::compared, {}, name};
  Tensor result = map(function, left, right);
  const Tensor* first = left.tensor();
  const Tensor* second = right.tensor();
  if (first == nullptr || second == nullptr || !is_integer(first->dtype()) ||
      !is_integer(second->dtype()) || is_integer(result_type(left, right))) {
    return result;
  }
  // uint64 has met a signed integer in float64, which rounds. That is sound only for negative ones.
  return where(less(is_unsigned(first->dtype()) ? *second : *first, 0), result,
               map(function, astype(*first, DType::uint64), astype(*second, DType::uint64)));
}

Tensor of_truths(std::string_view name, Opcode opcode, const Operand& left, const Operand& right) {
  const auto truth = [](const Operand& operand, const Tensor* other) {
    if (const Tensor* tensor = operand.tensor()) return astype(*tensor, DType::boolean);
    return convert("full", operand, {{}, DType::boolean, 0, other ? other->device() : Device()});
  };
  return map({opcode, Domain::bits, {}, name}, truth(left, right.tensor()),
             truth(right, left.tensor()));
}

}  // namespace

Tensor equal(Operand left, Operand right) {
  return compare("equal", Opcode::equal, left, right);
}

Tensor not_equal(Operand left, Operand right) {
  return compare("not_equal", Opcode::not_equal, left, right);
}

Tensor less(Operand left, Operand right) {
  return compare("less", Opcode::less, left, right);
}

Tensor less_equal(Operand left, Operand right) {
  return compare("less_equal", Opcode::less_equal, left, right);
}

Tensor greater(Operand left, Operand right) {
  return compare("greater", Opcode::less, right, left);
}

Tensor greater_equal(Operand left, Operand right) {
  return compare("greater_equal", Opcode::less_equal, right, left);
}

Tensor isnan(const Tensor& x) {
  return compare("isnan", Opcode::not_equal, x, x);
}

Tensor isinf(const Tensor& x) {
  return equal(abs(as_floating(x)), infinity);
}

Tensor isfinite(const Tensor& x) {
  return less(abs(as_floating(x)), infinity);
}

Tensor signbit(const Tensor& x) {
  return map({Opcode::signbit, Domain::compared}, as_floating(x));
}

Tensor logical_not(const Tensor& x) {
  return compare("logical_not", Opcode::equal, x, false);
}

Tensor logical_and(Operand left, Operand right) {
  return of_truths("logical_and", Opcode::bitwise_and, left, right);
}

Tensor logical_or(Operand left, Operand right) {
  return of_truths("logical_or", Opcode::bitwise_or, left, right);
}

Tensor logical_xor(Operand left, Operand right) {
  return of_truths("logical_xor", Opcode::bitwise_xor, left, right);
}

Tensor bitwise_invert(const Tensor& x) {
  return map({Opcode::bitwise_invert, Domain::bits}, x);
}

Tensor bitwise_and(Operand left, Operand right) {
  return map({Opcode::bitwise_and, Domain::bits}, left, right);
}

Tensor bitwise_or(Operand left, Operand right) {
  return map({Opcode::bitwise_or, Domain::bits}, left, right);
}

Tensor bitwise_xor(Operand left, Operand right) {
  return map({Opcode::bitwise_xor, Domain::bits}, left, right);
}

Tensor bitwise_left_shift(Operand left, Operand right) {
  return map({Opcode::bitwise_left_shift, Domain::integers}, left, right);
}

Tensor bitwise_right_shift(Operand left, Operand right) {
  return map({Opcode::bitwise_right_shift, Domain::integers}, left, right);
}

}  // namespace treadle
