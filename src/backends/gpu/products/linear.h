#pragma once

#include <optional>

#include "backends/gpu/products/args.h"
#include "core/backend.h"
#include "core/gpu/queue.h"

namespace treadle::gpu::products {

// How a `linear` is computed.
struct LinearPlan {
  std::optional<Method> method;     // or else general products, and then the epilogue
  DType operands = DType::float32;  // what a converted input, or an unpacked weight, becomes
  int64_t slice_rows = 0;
};

LinearPlan plan_for(const PackedView& weight, int64_t rows, const DeviceFacts& facts);
void run_linear(Queue& queue, const LinearArgs& args, const LinearPlan& plan);

}  // namespace treadle::gpu::products
