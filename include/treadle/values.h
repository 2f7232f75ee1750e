#pragma once

// Between tensors and plain numbers.

#include <concepts>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

template <class T>
  requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  using enum DType;
  constexpr size_t size = sizeof(T);
  if (std::same_as<T, bool>) return boolean;
  if (std::floating_point<T>) return size == 4 ? float32 : float64;
  if (std::is_signed_v<T>) return size == 1 ? int8 : size == 2 ? int16 : size == 4 ? int32 : int64;
  return size == 1 ? uint8 : size == 2 ? uint16 : size == 4 ? uint32 : uint64;
}

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device = {});
Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);

// Copies elements in row-major order, which must fill the shape exactly.
Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                  Device device = {});

template <class T>
Tensor from_values(const std::vector<T>& values, const Shape& shape, Device device = {}) {
  return from_bytes(std::as_bytes(std::span(values)), shape, dtype_of<T>(), device);
}

// `x` if it is there already, and else a copy, through which gradients flow back.
Tensor to_device(const Tensor& x, Device device);

// The functions below read values, which is a RecordingError inside `compile`, and inside a Lazy
// scope before `eval`.

// A contiguous tensor of that dtype on the CPU, with no history, whose `data()` may be read. It may
// be `x`.
Tensor readable(const Tensor& x, DType dtype);
// The only element.
Scalar item(const Tensor& x);

// In row-major order, converted as by `astype`.
template <class T>
std::vector<T> to_vector(const Tensor& x) {
  const Tensor values = readable(x, dtype_of<T>());
  return std::vector<T>(values.data<T>(), values.data<T>() + values.element_count());
}

// Nested lists of the values. Long axes of a large tensor are shortened.
std::string to_string(const Tensor& x);

}  // namespace treadle
#pragma GCC visibility pop
