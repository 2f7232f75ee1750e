#pragma once

// The ops of treadle/state_space.h as layers call them: on float32 rows, with weights and states
// that have a column for each channel.

#include <span>

#include "backends/state_space_kernels.h"
#include "treadle/tensor.h"

namespace treadle {

// How rows divide into sequences. With spans in `carried`, an op continues those and updates their
// states in place, and has no gradient. Without, each run of `lengths` rows starts from zeros.
struct Recurrence {
  std::span<const int64_t> lengths;
  StateView carried;
};

struct CausalFilter {
  Tensor taps;  // [taps, channels]
  Tensor bias;
  bool silu = false;
};

Tensor causal_convolution(const Tensor& x, const CausalFilter& filter,
                          const Recurrence& recurrence);

// As in ScanArgs.
struct ScanInputs {
  Tensor x;
  Tensor delta;
  Tensor a;
  Tensor b;
  Tensor c;
  Tensor d;
  Tensor z;
  bool softplus = false;
};

Tensor selective_scan(const ScanInputs& inputs, const Recurrence& recurrence);

}  // namespace treadle
