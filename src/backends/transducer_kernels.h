#pragma once

#include "backends/transducer_args.h"
#include "treadle/tensor.h"

namespace treadle {

// An utterance's results depend on its own cells alone.
class TransducerKernels {
 public:
  static const TransducerKernels& on_cpu();
  static const TransducerKernels& on_gpu(Device device);
  virtual ~TransducerKernels() = default;

  virtual void score(const transducer::ScoreArgs& args) const = 0;
  virtual void sweep(const transducer::SweepArgs& args) const = 0;
  virtual void gradient(const transducer::GradientArgs& args) const = 0;

  virtual void join(const transducer::JoinArgs& args) const = 0;
  // Turns the gradient of what `join` made into that of the sums, in place. It has 32 bits or 64.
  virtual void join_backward(const transducer::JoinArgs& args, void* gradient) const = 0;
};

}  // namespace treadle
