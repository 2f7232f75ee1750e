#pragma once

#include "backends/cpu/programs/nest.h"
#include "backends/cpu/programs/schedule.h"

namespace treadle::cpu::programs {

// For a shape of one element, and no reduction. The schedule needs no slots.
void execute_once(const Schedule& schedule, Inputs inputs, Outputs outputs);

void execute(const Schedule& schedule, const Nest& nest, Reduction reduction, Inputs inputs,
             Outputs outputs);

}  // namespace treadle::cpu::programs
