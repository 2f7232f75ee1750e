#pragma once

#include <cstdint>

#include "core/backend.h"

namespace treadle {

struct NormGradientArgs {
  bool centers = true;  // layer norm, or else RMS norm
  InputRows input;
  const float* gain = nullptr;
  float epsilon = 0;
  InputRows gradient;
  OutputRows input_gradient;
  // Maybe absent. Row i gets the sum over the ith of that many runs of the input's rows.
  OutputRows gain_gradients;
};

// (input - center) × factor + shift + other × other_factor, with a number for each column. `other`
// may be absent.
struct ColumnAffineArgs {
  InputRows input;
  const float* center = nullptr;
  const float* factor = nullptr;
  const float* shift = nullptr;
  InputRows other;
  const float* other_factor = nullptr;
  OutputRows output;
};

// What training needs beyond `Backend::norm` and `Backend::softmax`.
class NormalizationKernels {
 public:
  static const NormalizationKernels& on_cpu();
  virtual ~NormalizationKernels() = default;

  // `result` is what the softmax, or its logarithm, gave.
  virtual void softmax_gradient(InputRows result, InputRows gradient, bool logarithm,
                                OutputRows input_gradient) const = 0;
  virtual void norm_gradient(const NormGradientArgs& args) const = 0;

  // For batch norm, of at least one row. The variance divides by the row count.
  virtual void column_moments(InputRows input, float* mean, float* variance) const = 0;
  // The sums of `gradient`, and of gradient × (input - center).
  virtual void column_sums(InputRows gradient, InputRows input, const float* center, float* sums,
                           float* products) const = 0;
  virtual void column_affine(const ColumnAffineArgs& args) const = 0;

  // A label is a column, or else is `ignored`, which gives zeros.
  virtual void cross_entropy(InputRows logits, const int64_t* labels, int64_t ignored,
                             float* losses) const = 0;
  virtual void cross_entropy_gradient(InputRows logits, const int64_t* labels, int64_t ignored,
                                      const float* loss_gradients,
                                      OutputRows logit_gradients) const = 0;
};

}  // namespace treadle
