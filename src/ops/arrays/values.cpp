#include "treadle/values.h"

#include <algorithm>

#include "compiler/recorder.h"
#include "ops/door.h"
#include "ops/elements/map.h"
#include "treadle/autograd.h"

namespace treadle {

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  return elements::convert("full", value, {shape, dtype, 0, device});
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return full(shape, 1, dtype, device);
}

Tensor zeros_like(const Tensor& x) {
  require_defined(x, "zeros_like");
  return zeros(x.shape(), x.dtype(), x.device());
}

Tensor ones_like(const Tensor& x) {
  require_defined(x, "ones_like");
  return ones(x.shape(), x.dtype(), x.device());
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                  Device device) {
  if (bytes_of(shape, dtype) != std::ssize(bytes)) {
    fail<ArgumentError>("{} bytes don't fill a {} tensor of shape {}", bytes.size(), dtype, shape);
  }
  const Tensor filled = Tensor::empty(shape, dtype);
  std::ranges::copy(bytes, filled.data());
  return constant(filled, device);
}

Tensor readable(const Tensor& x, DType dtype) {
  require_values(x, "converting to numbers");
  const compiler::RecorderScope paused(nullptr);
  Tensor values = to_device(stop_gradient(x), {});
  if (x.dtype() == dtype && values.is_contiguous() && dtype != DType::boolean) return values;
  return elements::convert("astype", values, {x.shape(), dtype});
}

Scalar item(const Tensor& x) {
  require_values(x, "item");
  if (x.element_count() != 1) {
    fail<ArgumentError>("item: needs a tensor of one element, not {}", describe(x));
  }
  if (is_floating(x.dtype())) return *readable(x, DType::float64).data<double>();
  if (is_unsigned(x.dtype())) return *readable(x, DType::uint64).data<uint64_t>();
  if (is_integer(x.dtype())) return *readable(x, DType::int64).data<int64_t>();
  return *readable(x, DType::boolean).data<bool>();
}

}  // namespace treadle
