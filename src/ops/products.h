#pragma once

#include <string_view>

#include "treadle/products.h"

namespace treadle {

// matmul(left, right) + bias in one kernel, for a `right` of two axes or more. `bias` has a value
// for each of its columns, or is undefined.
Tensor matmul_add(const Tensor& left, const Tensor& right, const Tensor& bias);

// The sizes of all axes but the last two.
Shape batch_of(const Tensor& x);
// The dtype of a product's result. Throws for an undefined operand, and if both are bool.
DType product_type(const Tensor& left, const Tensor& right, std::string_view op);
// 16-bit floats become float32; other dtypes stay.
DType summing_type(DType dtype);

}  // namespace treadle
