#pragma once

#include "core/op.h"
#include "core/program.h"

namespace treadle::cpu::programs {

// A short cut for eager ops on one float32 element, whose time would otherwise go on making a
// schedule. It calls the same kernels. Returns false, having written nothing, for other programs.
bool run_on_one_element(const Program& program, Inputs inputs, Outputs outputs);

}  // namespace treadle::cpu::programs
