#pragma once

// The gradient rules of the factorizations.

#include <string_view>

#include "backends/linalg_kernels.h"
#include "core/op.h"

namespace treadle::linalg {

// See GradientRule::keeps.
Kept kept_for_gradients(const LinalgTask& task, Positions wanted);

// `op` is a literal, for errors.
Tensors factorization_gradients(std::string_view op, const LinalgTask& task,
                                const Backward& backward);

}  // namespace treadle::linalg
