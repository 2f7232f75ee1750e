#pragma once

#include "backends/transducer_kernels.h"

namespace treadle::cpu {

class CpuTransducerKernels final : public TransducerKernels {
 public:
  void score(const transducer::ScoreArgs& args) const override;
  void sweep(const transducer::SweepArgs& args) const override;
  void gradient(const transducer::GradientArgs& args) const override;
  void join(const transducer::JoinArgs& args) const override;
  void join_backward(const transducer::JoinArgs& args, void* gradient) const override;
};

}  // namespace treadle::cpu
