#pragma once

// Running totals and differences along an axis, with gradients.

#include <optional>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

struct ScanOptions {
  std::optional<int> axis = {};     // may be left out for a vector
  std::optional<DType> dtype = {};  // by default, bools and integers widen to 64 bits
  bool include_initial = false;     // starts with the total of no elements
};

Tensor cumulative_sum(const Tensor& x, const ScanOptions& options = {});
Tensor cumulative_prod(const Tensor& x, const ScanOptions& options = {});

struct DiffOptions {
  int axis = -1;
  int64_t n = 1;  // how many times
  // Joined to `x` first. One of rank 0 stands for a whole slice.
  Tensor prepend = {};
  Tensor append = {};
};

// Each element less the one before it; of bools, whether they differ.
Tensor diff(const Tensor& x, const DiffOptions& options = {});

}  // namespace treadle
#pragma GCC visibility pop
