#pragma once

// The one op behind every loss: from the arcs' scores to the sum over all paths.

#include "transducer/batch.h"

namespace treadle::transducer {

struct Sweep {
  Tensor losses;  // float64 [batch]
  // Like the scores, and minus their gradient: the share of the paths that take each arc, times
  // FastEmit's factor. It has no gradient itself, and no elements unless it was asked for.
  Tensor weights;
};

// Of contiguous float64 scores [cells..., arcs]. With the tape on, the losses have gradients.
Sweep sweep(const Recipe& recipe, const Tensor& scores, const Lists& lists, bool weighs);

// The losses as a caller gets them, for inputs of that dtype.
Tensor reduced(const Tensor& losses, DType dtype, Reduction reduction);
DType loss_dtype(DType inputs);

}  // namespace treadle::transducer
