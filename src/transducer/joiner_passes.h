#pragma once

// The joiner's two ops. Both make the logits a patch at a time, and keep none.

#include "transducer/joiner.h"

namespace treadle::transducer {

// Their first inputs. The first three are of one dtype, which has 16 bits only on a GPU, the bias
// has that of their sums, and the seed is int64 on the CPU. All but the weight are contiguous.
struct JoinerOperands {
  static constexpr size_t count = 5;

  static JoinerOperands starting(Inputs inputs) {
    return {inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]};
  }
  Shape cells() const { return {encoder.size(0), encoder.size(1), predictor.size(1)}; }

  Tensor encoder;
  Tensor predictor;
  Tensor weight;
  Tensor bias;
  Tensor seed;
};

// The inputs are the operands and the lists.
Scores joiner_scores(const JoinerRecipe& recipe, Inputs inputs);
// The inputs are the operands, the backward inputs and the lists.
Tensors joiner_gradients(const JoinerRecipe& recipe, Inputs inputs);

}  // namespace treadle::transducer
