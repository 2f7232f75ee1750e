#pragma once

// The two ops of a Mamba layer, with gradients of any order. Operands promote to one floating-point
// dtype, and 16-bit floats are computed in float32. An undefined option is left out.
//
// Sequences are [batch, length, channels]. Or they are [rows, channels], one after another, and
// `lengths` says how many rows each has; by default there is one.

#include <cstdint>
#include <vector>

#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

struct OutputAndState {
  Tensor output;  // of the input's shape
  // After each sequence's last position. A call that is given it goes on as if the sequences had
  // not been cut.
  Tensor state;
};

struct CausalConvOptions {
  Tensor bias;  // [channels]
  bool silu = false;
  Tensor state;  // [sequences, taps - 1, channels]: the inputs before the first; by default zeros
  std::vector<int64_t> lengths;
};

// Filters each channel along time, with weight [channels, taps], whose last tap is the present.
OutputAndState causal_conv1d(const Tensor& x, const Tensor& weight,
                             const CausalConvOptions& options = {});

struct SelectiveScanOptions {
  Tensor d;           // [channels]: adds d × x to the output
  Tensor z;           // of x's shape: then multiplies the output by silu(z)
  Tensor delta_bias;  // [channels]: is added to delta, before the softplus
  bool delta_softplus = false;
  Tensor state;  // [sequences, channels, state size]: h at the start; by default zeros
  std::vector<int64_t> lengths;
};

// For each channel, and each position in turn:
//
//   h = exp(delta × a) × h + delta × x × b,   output = h · c
//
// `delta` has the shape of x, and `a` is [channels, state size]. `b` and `c` have the state size in
// place of x's channels.
OutputAndState selective_scan(const Tensor& x, const Tensor& delta, const Tensor& a,
                              const Tensor& b, const Tensor& c,
                              const SelectiveScanOptions& options = {});

}  // namespace treadle::nn
#pragma GCC visibility pop
