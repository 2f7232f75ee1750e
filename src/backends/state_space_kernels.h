#pragma once

#include <span>

#include "backends/state_space_args.h"
#include "core/backend.h"

namespace treadle {

// One op's part of the sequences' states: a dense matrix with a column for each channel.
struct StateView {
  std::span<const StateSpan> spans;
  int64_t offset = 0;  // in floats
};

struct CausalConvolutionArgs {
  InputRows input;  // [rows, channels]
  InputRows taps;   // [taps, channels]
  const float* bias = nullptr;
  bool silu = false;
  StateView states;  // [taps - 1, channels]: the latest inputs
  OutputRows output;
};

// h = exp(delta × a) × h + delta × x × b, and output = (h · c + d × x) × silu(z).
struct ScanArgs {
  InputRows x;  // [rows, channels], as are `delta` and `z`
  InputRows delta;
  InputRows a;  // [state size, channels]
  InputRows b;  // [rows, state size], as is `c`
  InputRows c;
  const float* d = nullptr;
  InputRows z;
  bool softplus = false;  // of `delta`
  StateView states;       // [state size, channels]
  OutputRows output;
};

// A row's result depends on its own sequence alone, and not on how that is cut into calls.
class StateSpaceKernels {
 public:
  static const StateSpaceKernels& on_cpu();
  static const StateSpaceKernels& on_gpu(Device device);
  virtual ~StateSpaceKernels() = default;

  virtual void convolve(const CausalConvolutionArgs& args) const = 0;
  virtual void scan(const ScanArgs& args) const = 0;
  // Only reads the states of `args`, which are the first ones, and ignores its output.
  virtual void scan_backward(const ScanArgs& args, const ScanGradients& gradients) const = 0;
};

}  // namespace treadle
