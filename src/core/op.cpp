#include "core/op.h"

#include "core/errors.h"

namespace treadle {

const Tensor absent;

Tensors Inputs::copies() const {
  return {begin(), end()};
}

Device Op::device_for(Inputs inputs) const {
  const Tensor* first = nullptr;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    if (first == nullptr) first = &input;
    if (input.device() != first->device()) {
      fail<ArgumentError>("{}: the tensors are on {} and on {}; move one with to_device", name(),
                          to_string(first->device()), to_string(input.device()));
    }
  }
  return first == nullptr ? Device() : first->device();
}

Tensors GradientRule::gradients(const Backward& /*backward*/) const {
  fail<GradientError>("{} has no gradient; use stop_gradient on its inputs", name());
}

}  // namespace treadle
