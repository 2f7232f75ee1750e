#include "core/op.h"

#include "core/errors.h"

namespace treadle {

Tensors GradientRule::gradients(const Backward& /*backward*/) const {
  fail<GradientError>("{} has no gradient; use stop_gradient on its inputs", name());
}

}  // namespace treadle
