#pragma once

#include <string>

#include "backends/cpu/products/products.h"

namespace treadle::testing {

// Multiplies hand-packed operands, random and at their extremes, at every tile height and at odd
// depths and panel counts. Integer sums must equal a 64-bit scalar sum exactly, and each row's
// must be bit-identical alone and among others. Returns what differed first, or nothing.
std::string check_products(const cpu::ProductKernels& kernels);

}  // namespace treadle::testing
