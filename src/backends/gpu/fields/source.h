#pragma once

#include <string>

#include "backends/field_kernels.h"

namespace treadle::gpu::fields {

// A pass of a field as CUDA or HIP source, for blocks of that many threads.
std::string source_of(const treadle::fields::Architecture& field, const treadle::fields::Pass& pass,
                      int threads);

}  // namespace treadle::gpu::fields
