#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::cpu::programs {

// Rows and columns of elements, with any alignment. Strides count bytes.
struct Grid {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Copies elements of 1, 2, 4 or 8 bytes between grids that don't overlap.
void move_elements(const Grid& from, const Grid& to, int64_t rows, int64_t columns,
                   int64_t element_bytes);

}  // namespace treadle::cpu::programs
