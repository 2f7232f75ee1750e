#pragma once

// The one op behind every function of single elements.

#include <array>
#include <span>
#include <string_view>

#include "core/layout.h"
#include "core/program.h"
#include "ops/elementwise.h"

namespace treadle::elements {

// Where a derivative is taken. Operands come in the dtype that the function was computed in.
struct Point {
  Tensor g;  // the result's gradient
  Tensor a;  // the first two operands
  Tensor b;
  Tensor y;                          // the result
  const Scalar* b_number = nullptr;  // if the second operand was a number
};

// What a derivative reads besides `g`, and so what the tape keeps.
enum Reads : uint8_t { nothing = 0, a = 1, b = 2, y = 4, a_b = a | b, a_y = a | y, b_y = b | y };

// The gradient of one operand. With no rule it is zero.
struct Partial {
  Reads reads = nothing;
  Tensor (*rule)(const Point&) = nullptr;

  bool operator==(const Partial&) const = default;
};

inline constexpr Partial unchanged{nothing, [](const Point& p) { return p.g; }};

enum class Domain : uint8_t {
  anything,
  numbers,
  reals,  // others become float32
  bits,   // integers and bools
  integers,
  compared,  // anything, and the result is a bool
};

struct ElementFunction {
  Opcode opcode = Opcode::cast;
  Domain domain = Domain::anything;
  std::array<Partial, 3> partials{};
  std::string_view name;  // if it isn't the opcode's

  bool operator==(const ElementFunction&) const = default;
};

Tensor map(const ElementFunction& function, const Tensor& x);
Tensor map(const ElementFunction& function, const Operand& left, const Operand& right);
// The condition is a bool tensor, and isn't promoted.
Tensor map(const ElementFunction& function, const Tensor& condition, const Operand& left,
           const Operand& right);
// target = function(target, value), under the rules of `assign`.
Tensor& update(const ElementFunction& function, Tensor& target, const Operand& value);

// `value`, broadcast and converted.
Tensor convert(std::string_view name, const Operand& value, const TensorType& type);

// Whether an integer dtype can hold the number, less any fraction. Other dtypes hold anything.
bool fits(const Scalar& number, DType dtype);

}  // namespace treadle::elements
