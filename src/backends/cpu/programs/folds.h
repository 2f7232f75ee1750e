#pragma once

#include <cstddef>
#include <cstdint>

#include "core/program.h"

namespace treadle::cpu::programs {

// Folds a dense tile of lanes into totals, which are doubles or 64-bit integers.
using Fold = void (*)(const std::byte* tile, int64_t rows, int64_t columns, std::byte* totals);

struct Folds {
  Fold each_row;     // a total for each row
  Fold each_column;  // a total for each column
};

Folds folds_for(Reduction reduction, DType lanes);

// The bits of the total of no elements of `dtype`.
uint64_t empty_total(Reduction reduction, DType dtype);

}  // namespace treadle::cpu::programs
