#pragma once

// Results don't depend on the number of threads.

#include <optional>

#include "treadle/tensor.h"
#include "treadle/views.h"

#pragma GCC visibility push(default)
namespace treadle {

struct ReduceOptions {
  Axes axes;
  bool keepdims = false;  // leaves each reduced axis with size 1
};

// Bools and integers add up in 64 bits, unless `dtype` says otherwise.
Tensor sum(const Tensor& x, const ReduceOptions& options = {}, std::optional<DType> dtype = {});
Tensor prod(const Tensor& x, const ReduceOptions& options = {}, std::optional<DType> dtype = {});
Tensor nansum(const Tensor& x, const ReduceOptions& options = {});
// These pass NaN on, and refuse an empty axis. Ties share the gradient equally.
Tensor min(const Tensor& x, const ReduceOptions& options = {});
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const ReduceOptions& options = {});
Tensor any(const Tensor& x, const ReduceOptions& options = {});
Tensor count_nonzero(const Tensor& x, const ReduceOptions& options = {});

Tensor mean(const Tensor& x, const ReduceOptions& options = {});
// The divisor is the count less `correction`.
Tensor var(const Tensor& x, const ReduceOptions& options = {}, double correction = 0);
Tensor stddev(const Tensor& x, const ReduceOptions& options = {}, double correction = 0);
Tensor logsumexp(const Tensor& x, const ReduceOptions& options = {});

}  // namespace treadle
#pragma GCC visibility pop
