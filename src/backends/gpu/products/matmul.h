#pragma once

#include "backends/gpu/products/args.h"
#include "core/gpu/queue.h"

namespace treadle::gpu::products {

// Through the vendor's library if it can. `dtype` is the operands'.
void multiply(Queue& queue, DType dtype, const MatmulArgs& product);
void multiply_without_library(Queue& queue, DType dtype, MatmulArgs product);

}  // namespace treadle::gpu::products
