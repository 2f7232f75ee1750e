#pragma once

#include <cstddef>
#include <vector>

#include "backends/cpu/programs/trace.h"

namespace treadle::cpu::programs {

// A `Kernel` for x86-64 with AVX2 and FMA, which runs at any address aligned to 64 bytes.
std::vector<std::byte> assemble(const Trace& trace);

}  // namespace treadle::cpu::programs
