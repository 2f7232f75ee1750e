#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/programs/schedule.h"

namespace treadle::cpu::programs {

using MachineCode = std::shared_ptr<void>;

// Replaces each run of float32 steps with one step of machine code, which the result keeps alive.
// The schedule's slots must be assigned. It stays as it is without AVX2, under TREADLE_JIT=0, and
// if the system refuses executable memory.
std::vector<MachineCode> compile_steps(Schedule& schedule);

}  // namespace treadle::cpu::programs
