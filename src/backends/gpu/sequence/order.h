#pragma once

#include "backends/gpu/sequence/args.h"
#include "treadle/tensor.h"

namespace treadle::gpu::sequence {

// Its scratch memory, up to 32 bytes for each value, is free again when it returns.
void order_rows(Device device, const Ordering& ordering);

}  // namespace treadle::gpu::sequence
