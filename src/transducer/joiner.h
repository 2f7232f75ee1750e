#pragma once

// The passes of `joiner_loss`, for the front ends that keep a tape of their own.

#include "transducer/logits.h"

namespace treadle::transducer {

struct JoinerRecipe : Recipe {
  bool relu = false;
  double dropout = 0;

  bool operator==(const JoinerRecipe&) const = default;
};

// Its arguments, checked.
class JoinerLoss {
 public:
  // `seed` is one integer that decides what is dropped. With no dropout it may be undefined.
  JoinerLoss(const Joiner& joiner, const Tensor& seed, const Transcripts& transcripts,
             const LossOptions& options);

  // That of the losses, and of the gradients.
  DType dtype() const;
  // As in LogitsLoss.
  Pass forward(bool weighs) const;
  // Of the encoder's and the predictor's outputs, the weight and the bias.
  Tensors backward(const Pass& pass, const Tensor& loss_gradients) const;
  Tensor losses() const;

 private:
  // From inputs that start with the operands and end with the lists.
  JoinerLoss(JoinerRecipe recipe, Inputs inputs);

  Tensors operands_;
  JoinerRecipe recipe_;
  Lists lists_;
};

}  // namespace treadle::transducer
