#include "treadle/scalar.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace treadle {
namespace {

int kind_of(DType dtype) {
  return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

DType signed_above(DType unsigned_dtype) {
  using enum DType;
  return unsigned_dtype == uint8    ? int16
         : unsigned_dtype == uint16 ? int32
         : unsigned_dtype == uint32 ? int64
                                    : float64;
}

}  // namespace

DType Scalar::default_dtype() const {
  constexpr std::array dtypes{DType::boolean, DType::int64, DType::uint64, DType::float32};
  return dtypes[value_.index()];
}

std::string to_string(const Scalar& scalar) {
  return std::visit([](auto value) { return fmt::format("{}", value); }, scalar.value());
}

// Within a kind and a signedness, DType lists the wider later.
DType result_type(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  if (is_integer(low) && !is_unsigned(low) && is_unsigned(high)) {
    return std::max(low, signed_above(high));
  }
  return high;
}

DType result_type(DType left, const Scalar& right) {
  const DType own = right.default_dtype();
  return kind_of(own) > kind_of(left) ? own : left;
}

DType result_type(const Operand& left, const Operand& right) {
  const Tensor* first = left.tensor();
  const Tensor* second = right.tensor();
  if (first != nullptr && second != nullptr) return result_type(first->dtype(), second->dtype());
  if (first != nullptr) return result_type(first->dtype(), right.scalar());
  if (second != nullptr) return result_type(second->dtype(), left.scalar());
  return std::max(left.scalar().default_dtype(), right.scalar().default_dtype());
}

}  // namespace treadle
