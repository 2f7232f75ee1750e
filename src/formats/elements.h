#pragma once

// The elements of tensors in untrusted files. `subject` starts an error.

#include <cstdint>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle {

// Throws a FormatError for a negative size, or a count that overflows.
int64_t checked_byte_count(const Shape& shape, DType dtype, std::string_view subject);

// The memory of a contiguous tensor, or of a mapped file.
std::string_view bytes_of(const Tensor& tensor);
std::string_view bytes_of(const Storage& file);

// An aligned, writable copy of a contiguous view of a file. Bools become 0 or 1.
Tensor copy_from_file(const Tensor& view);

// Reverses the bytes of each element of a contiguous tensor, in place.
void swap_byte_order(const Tensor& tensor);

}  // namespace treadle
