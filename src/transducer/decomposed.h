#pragma once

// The losses' gradients in ordinary ops, which have gradients in turn. These read the lists, take
// an op or more for each diagonal, and hold several copies of the logits.

#include "transducer/batch.h"

namespace treadle::transducer {

// Their product, in which a factor of zero also masks a NaN.
Tensor weighted(const Tensor& gradient, const Tensor& factors);

// As `Sweep::weights`, of scores that need a gradient.
Tensor decomposed_weights(const Recipe& recipe, const Tensor& scores, const Lists& lists);

// As `LogitsLoss::backward`, of logits that need one.
Tensor decomposed_gradient(const Recipe& recipe, const Tensor& logits, const Lists& lists,
                           const Tensor& loss_gradients);

}  // namespace treadle::transducer
