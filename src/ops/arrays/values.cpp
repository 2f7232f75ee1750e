#include "treadle/values.h"

#include <algorithm>

#include "compiler/recorder.h"
#include "ops/door.h"
#include "ops/elements/map.h"
#include "treadle/autograd.h"

namespace treadle {
namespace {

constexpr int64_t max_printed_elements = 1000;
constexpr int64_t printed_at_each_end = 3;

std::string element_text(const Tensor& x) {
  const Scalar value = item(x);
  if (x.dtype() == DType::float32) return fmt::format("{}", value.as<float>());
  if (x.dtype() == DType::float16) return fmt::format("{:.4g}", value.as<float>());
  if (x.dtype() == DType::bfloat16) return fmt::format("{:.3g}", value.as<float>());
  return to_string(value);
}

// `budget` is how many more elements may be shown.
void append_values(const Tensor& x, bool shortened, int depth, int64_t& budget, std::string& text) {
  if (x.rank() == 0) {
    text += element_text(x);
    --budget;
    return;
  }
  const std::string separator =
      x.rank() == 1 ? ", " : "," + std::string(x.rank() - 1, '\n') + std::string(depth + 1, ' ');
  const int64_t size = x.size(0);
  text += '[';
  for (int64_t index = 0; index < size; ++index) {
    if (index > 0) text += separator;
    if (budget == 0) {
      text += "...";
      break;
    }
    if (shortened && index == printed_at_each_end && size > 2 * printed_at_each_end) {
      text += "..." + separator;
      index = size - printed_at_each_end;
    }
    append_values(select(x, 0, index), shortened, depth + 1, budget, text);
  }
  text += ']';
}

}  // namespace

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

std::string to_string(const Tensor& x) {
  require_values(x, "printing");
  if (x.element_count() == 0) return "[]";
  std::string text;
  int64_t budget = max_printed_elements;
  append_values(stop_gradient(x), x.element_count() > budget, 0, budget, text);
  return text;
}

}  // namespace treadle
