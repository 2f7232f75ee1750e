#pragma once

// The passes of the losses over logits, for the front ends that keep a tape of their own.

#include "transducer/batch.h"

namespace treadle::transducer {

// What a forward pass gives its backward pass. All are float64, and have no history.
struct Pass {
  Tensor losses;
  Tensor weights;      // as in Sweep
  Tensor normalizers;  // [cells..., softmaxes]
};

struct Scores {
  Tensor arcs;  // float64 [cells..., arcs]; the padding's are left unwritten
  Tensor normalizers;
};

// The arguments of `rnnt_loss`, or of `pruned_loss` if there are ranges, checked.
class LogitsLoss {
 public:
  LogitsLoss(std::string_view op, const Tensor& logits, const Transcripts& transcripts,
             const LossOptions& options, const Tensor& ranges = {});

  const Recipe& recipe() const { return recipe_; }
  const Lists& lists() const { return lists_; }

  Scores scores() const;
  // Unless it `weighs`, there can be no backward pass.
  Pass forward(bool weighs) const;
  // The logits' gradient. `target` is undefined, or a contiguous tensor to write it to, which may
  // be the logits.
  Tensor backward(const Pass& pass, const Tensor& loss_gradients, const Tensor& target = {}) const;
  // Each utterance's loss, on the tape.
  Tensor losses(bool overwrites_logits) const;

 private:
  LogitsLoss(Recipe recipe, Tensor logits, Lists lists);

  Recipe recipe_;
  Tensor logits_;
  Lists lists_;
};

// Throws unless a pass, and the gradients of its losses, fit such cells on that device. Returns its
// weights and normalizers and those gradients, as a backward op takes them.
Tensors backward_inputs(const Recipe& recipe, const Shape& cells, const Lists& lists, Device device,
                        const Pass& pass, const Tensor& loss_gradients);

}  // namespace treadle::transducer
