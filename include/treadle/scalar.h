#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <variant>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// A number with a kind but no width. Beside a tensor it takes the tensor's dtype, unless its own
// kind is the higher one: bool, then integer, then floating-point.
class Scalar {
 public:
  // Only integers beyond int64_t are held as uint64_t.
  using Value = std::variant<bool, int64_t, uint64_t, double>;

  Scalar(bool value) : value_(value) {}
  Scalar(std::signed_integral auto value) : value_(int64_t{value}) {}
  Scalar(std::unsigned_integral auto value) : value_(uint64_t{value}) {
    if (uint64_t{value} >> 63 == 0) value_ = static_cast<int64_t>(value);
  }
  Scalar(std::floating_point auto value) : value_(static_cast<double>(value)) {}

  const Value& value() const { return value_; }
  // bool, int64, uint64 or float32.
  DType default_dtype() const;
  // As static_cast converts.
  template <class T>
  T as() const {
    return std::visit([](auto held) { return static_cast<T>(held); }, value_);
  }
  bool operator==(const Scalar&) const = default;

 private:
  Value value_;
};

std::string to_string(const Scalar& scalar);

// A parameter that takes a tensor or a number. Like std::string_view, it only refers to a tensor.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(std::convertible_to<Scalar> auto number) : scalar_(number) {}

  // Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = false;
};

// The dtype in which two operands meet. Within a kind it is the array API standard's. Across kinds
// the higher kind's dtype wins, so int64 with float16 is float16. float16 with bfloat16 is float32,
// and uint64 with a signed integer is float64.
DType result_type(DType left, DType right);
DType result_type(DType left, const Scalar& right);
DType result_type(const Operand& left, const Operand& right);

}  // namespace treadle
#pragma GCC visibility pop
