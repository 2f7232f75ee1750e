#pragma once

#include <cstdint>

#include "core/op.h"
#include "treadle/sorting.h"

namespace treadle {

// Kernels that go along an axis in order. Every operand is contiguous, positions are int64, and
// values are float32, float64, int64 or uint64. The order of values is that of treadle/sorting.h.
class SequenceKernels {
 public:
  static const SequenceKernels& on_cpu();
  static const SequenceKernels& on_gpu(Device device);
  virtual ~SequenceKernels() = default;

  // The start of each row's stable order, as long as the rows of `positions` are.
  virtual void order(const Tensor& rows, bool descending, const Tensor& positions) const = 0;
  // The first extreme of each row, which isn't empty. A NaN beats every number unless it is
  // skipped. Returns false if some row has nothing but skipped ones.
  virtual bool find_extremes(const Tensor& rows, bool largest, bool skip_nan,
                             const Tensor& positions) const = 0;
  virtual void search(const Tensor& sorted, const Tensor& values, Side side,
                      const Tensor& positions) const = 0;
  // result[i] = factors[i] × result[i − 1] + terms[i] along an axis, from 0. Either operand may be
  // undefined; without terms it starts from 1. float32 accumulates in float64.
  virtual void scan(const Tensor& factors, const Tensor& terms, int axis,
                    const Tensor& result) const = 0;
};

}  // namespace treadle
