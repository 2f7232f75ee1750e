#pragma once

#include <span>
#include <vector>

#include "core/backend.h"
#include "treadle/tensor.h"

namespace treadle {

// A contiguous copy of a floating-point tensor that has any strides and alignment.
Tensor to_float32(const Tensor& input);

// The rows that the int32 `indices` name; -1 gives a row of zeros.
Tensor take_rows(const Tensor& input, const Tensor& indices);

// From each row of a contiguous matrix, the element in that row's column. Only those leave a GPU.
std::vector<float> read_columns(const Tensor& input, std::span<const int32_t> columns);

// One row for each run of rows. The lengths are positive, and add up to the row count.
Tensor pool(const Tensor& input, std::span<const int64_t> lengths, Pooling pooling);

}  // namespace treadle
