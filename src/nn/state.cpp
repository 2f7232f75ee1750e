#include "nn/state.h"

#include <algorithm>
#include <cmath>

#include "ops/checks.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/random.h"
#include "treadle/values.h"

namespace treadle::nn {

Tensor converted_state(const Tensor& tensor, DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("to: needs a floating-point dtype, not {}", dtype);
  if (!is_floating(tensor.dtype()) || tensor.dtype() == dtype) return tensor;
  const Tensor converted = astype(stop_gradient(tensor), dtype);
  return requires_grad(tensor) ? parameter(converted) : converted;
}

Tensor moved_state(const Tensor& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  const Tensor moved = to_device(stop_gradient(tensor), device);
  return requires_grad(tensor) ? parameter(moved) : moved;
}

Tensor fan_in_parameter(const Shape& shape, int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(fan_in, 1)));
  return parameter(random::uniform(shape, -bound, bound));
}

}  // namespace treadle::nn
