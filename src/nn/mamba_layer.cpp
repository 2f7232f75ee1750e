#include "nn/mamba_layer.h"

#include "treadle/views.h"

namespace treadle {

Tensor MambaLayer::operator()(const Tensor& x, const Step& step) const {
  const auto recurrence = [&](int64_t offset) {
    return Recurrence{step.lengths, {step.states, layer * state_size() + offset}};
  };
  const int64_t channels = a.size(1);
  const int64_t rank = time_step.weight.inputs;
  const int64_t size = a.size(0);

  const Tensor expanded = expand(norm(x));
  const Tensor signal = causal_convolution(slice(expanded, 1, 0, channels), filter, recurrence(0));
  const Tensor selected = selection(signal);
  const Tensor scanned = selective_scan({.x = signal,
                                         .delta = time_step(slice(selected, 1, 0, rank)),
                                         .a = a,
                                         .b = slice(selected, 1, rank, rank + size),
                                         .c = slice(selected, 1, rank + size, rank + 2 * size),
                                         .d = d,
                                         .z = slice(expanded, 1, channels, 2 * channels),
                                         .softplus = true},
                                        recurrence(filter_state_size()));
  return contract(scanned, {.residual = x});
}

}  // namespace treadle
