#pragma once

// Fused programs, evaluated one number at a time.

#include <vector>

#include "core/op.h"
#include "core/program.h"

namespace treadle::testing {

// Holds every value of every dtype exactly.
using Number = long double;

// Rounds or wraps as a cast from a float does.
Number cast_to(DType dtype, Number value);

// `index` counts the positions of `shape`, to which the tensor broadcasts, in row-major order.
Number element(const Tensor& tensor, const Shape& shape, int64_t index);
void set_element(const Tensor& tensor, int64_t index, Number value);

// Equal with the same sign, or both NaN.
bool identical(Number left, Number right);

// One opcode on one-element tensors, by the kernels under test.
Number run_alone(Opcode opcode, DType dtype, Number x, Number y = 0);

// Each output's elements. Opcodes that libm would compute come from `run_alone`, and are tested
// apart; all others are computed here. A float's sum or product is left unrounded.
std::vector<std::vector<Number>> evaluate(const Program& program, Inputs inputs);

}  // namespace treadle::testing
