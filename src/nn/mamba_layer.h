#pragma once

#include "nn/layers.h"
#include "ops/state_space.h"

namespace treadle {

// Its state, for each sequence, is the filter's latest inputs and then the scan's.
struct MambaLayer {
  Norm norm;
  Linear expand;  // to the channels, and then their gates
  CausalFilter filter;
  Linear selection;  // to the time step's low-rank form, b and c
  Linear time_step;
  Tensor a;  // [state size, channels]
  Tensor d;
  Linear contract;
  int64_t layer = 0;

  // In floats.
  int64_t state_size() const { return filter_state_size() + a.element_count(); }
  int64_t filter_state_size() const { return (filter.taps.size(0) - 1) * a.size(1); }

  Tensor operator()(const Tensor& x, const Step& step) const;
};

}  // namespace treadle
