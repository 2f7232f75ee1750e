#pragma once

// What rules are written with.

#include "core/layout.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"

namespace treadle::optim {

// Factors that all of a parameter's elements share are worked out in float64, and rounded once.
inline Tensor rounded(const Tensor& factor, const Update& update) {
  return astype(factor, update.weight.dtype());
}

inline Tensor moving_average(const Tensor& average, const Tensor& value, double kept) {
  return kept * average + (1 - kept) * value;
}

// An average whose weights add up to 1 from the first update on.
inline Tensor debiased_average(const Update& update, const Tensor& average, const Tensor& value,
                               double kept) {
  const Tensor share = rounded((1 - kept) / (1.0 - pow(kept, update.count)), update);
  return (1 - share) * average + share * value;
}

// `next` if an update is due, else `previous`. One that was written in place needs no choosing.
inline Tensor if_due(const Tensor& due, const Tensor& next, const Tensor& previous) {
  return due.defined() && !same_view(next, previous) ? where(due, next, previous) : next;
}

inline Tensor due_and(const Tensor& due, const Tensor& condition) {
  return due.defined() ? logical_and(due, condition) : condition;
}

}  // namespace treadle::optim
