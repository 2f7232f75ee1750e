#pragma once

#include <span>

#include "backends/gpu/forks/args.h"
#include "treadle/tensor.h"

namespace treadle::gpu {

// Copies `bytes` for each fork, all in one launch. No copy is another's original.
void copy_forks(Device device, std::span<const Fork> forks, int64_t bytes);

}  // namespace treadle::gpu
