#pragma once

// Sorting, searching and sets. NaN counts as the largest number, and -0 as equal to 0. Positions
// are int64.

#include <cstdint>
#include <optional>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

struct SortOptions {
  int axis = -1;
  bool descending = false;
};

// Stable in either direction: equal elements keep their order.
Tensor sort(const Tensor& x, const SortOptions& options = {});
Tensor argsort(const Tensor& x, const SortOptions& options = {});

struct TopKOptions {
  int axis = -1;
  bool largest = true;
};

struct TopK {
  Tensor values;
  Tensor indices;
};

// The first `k` of the stable sort, the most extreme first.
TopK top_k(const Tensor& x, int64_t k, const TopKOptions& options = {});

struct ArgOptions {
  std::optional<int> axis = {};  // by default, of the flattened tensor
  bool keepdims = false;
};

// The position of the first NaN, or else of the first extreme. These refuse an empty axis.
Tensor argmax(const Tensor& x, const ArgOptions& options = {});
Tensor argmin(const Tensor& x, const ArgOptions& options = {});
// These skip NaN, and throw an ArgumentError where there is nothing else.
Tensor nanargmax(const Tensor& x, const ArgOptions& options = {});
Tensor nanargmin(const Tensor& x, const ArgOptions& options = {});

enum class Side : uint8_t { left, right };

// Where each value would go in an ascending vector: before its equals, or after them. With a
// `sorter`, the vector that ascends is `sorted[sorter]`.
Tensor searchsorted(const Tensor& sorted, Operand values, Side side = Side::left,
                    const Tensor& sorter = {});
// Whether each of `elements` equals one of `candidates`. NaN equals nothing.
Tensor isin(Operand elements, Operand candidates, bool invert = false);

struct Unique {
  Tensor values;           // ascending; each NaN is distinct
  Tensor indices;          // of each one's first place in the flattened tensor
  Tensor inverse_indices;  // of each element in `values`, in the tensor's shape
  Tensor counts;
};

// These read values, so they can't be recorded.
Unique unique_all(const Tensor& x);
Tensor unique_values(const Tensor& x);

}  // namespace treadle
#pragma GCC visibility pop
