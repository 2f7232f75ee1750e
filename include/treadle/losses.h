#pragma once

// Losses, with gradients of any order. Those of 16-bit floats are computed, and returned, in
// float32.

#include <cstdint>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

enum class Reduction : uint8_t { none, mean, sum };

struct LossOptions {
  Reduction reduction = Reduction::mean;
  // Broadcasts to the losses and multiplies them. The mean still divides by their count.
  Tensor weight;
};

// In these the target has the shape of the input.
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
// Half the squared error up to `delta`, and linear beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, double delta = 1,
                  const LossOptions& options = {});
// The input holds probabilities. Their logarithms are kept above -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const LossOptions& options = {});
// `pos_weight` broadcasts, and multiplies the term of the positive class.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options = {},
                                        const Tensor& pos_weight = {});
// The divergence of N(mean, exp(log_variance)) from N(0, 1), for each element.
Tensor gaussian_kl_divergence(const Tensor& mean, const Tensor& log_variance,
                              const LossOptions& options = {});

// Below, the input is [classes] or [batch, classes, ...], and labels are integers of that shape
// without the classes. A label out of range is an IndexError.

// One against the rest: max(0, 1 - x)^p for the label's class, and max(0, 1 + x)^p for the others.
// Unreduced, it has the input's shape.
Tensor hinge_loss(const Tensor& input, const Tensor& labels, double p = 1,
                  const LossOptions& options = {});

struct ClassLossOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight;         // of each class
  Tensor sample_weight;  // broadcasts to the labels
  // Such labels give no loss and no gradient. The mean divides by the total weight of the others.
  int64_t ignore_index = -100;
  double label_smoothing = 0;
};

// The input holds logits. The target is labels, or else probabilities of the input's shape; their
// mean ignores the classes' weights in its divisor.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const ClassLossOptions& options = {});
// The same from log-probabilities.
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options = {});

// The float32 share of the labels, of those not ignored, whose class is the first with the top
// score.
Tensor accuracy(const Tensor& input, const Tensor& labels, int64_t ignore_index = -100);

}  // namespace treadle::nn
#pragma GCC visibility pop
