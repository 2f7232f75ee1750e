// Causal convolution and the selective scan. Vectors run across channels, which never mix in the
// forward pass, and a task takes one block of them through a sequence.

#include <algorithm>
#include <cstring>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/state_space_task.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/state_space.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

// max(x, 0) + log(1 + u), for u = exp(−|x|). The logarithm is 2 atanh(s), with s = u / (2 + u) ≤ ⅓.
HWY_INLINE Floats softplus(Floats x) {
  const Floats u = exp(hn::Neg(hn::Abs(x)));
  const Floats s = u / (splat(2) + u);
  const Floats square = s * s;
  Floats series = splat(2.0F / 13);
  for (const float odd : {11.0F, 9.0F, 7.0F, 5.0F, 3.0F, 1.0F}) {
    series = hn::MulAdd(series, square, splat(2 / odd));
  }
  return hn::MulAdd(series, s, hn::IfThenZeroElse(x < splat(0), x));
}

HWY_INLINE Floats decay(Floats delta, Floats a) {
  const Floats exponent = delta * a;
  return hn::IfThenElse(exponent > splat(88), splat(infinity), exp(exponent));
}

void convolve_block(const CausalConvolutionArgs& args, const ChannelBlock& block) {
  const auto [span, first, count] = block;
  const int64_t kept = args.taps.rows - 1;
  const int64_t channels = args.input.columns;
  // The state's rows, and then the sequence's.
  const auto past = [&args, &block, kept, channels](int64_t index) -> const float* {
    return index < kept ? block.span.state + index * channels
                        : args.input[block.span.first_row + index - kept] + block.first;
  };
  for (int64_t row = 0; row < span.rows; ++row) {
    float* output = args.output[span.first_row + row] + first;
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t left = count - i;
      Floats sum = args.bias != nullptr ? load(args.bias + first + i, left) : splat(0);
      for (int64_t tap = 0; tap <= kept; ++tap) {
        sum = hn::MulAdd(load(past(row + tap) + i, left), load(args.taps[tap] + first + i, left),
                         sum);
      }
      store(args.silu ? times_sigmoid(sum, sum) : sum, output + i, left);
    }
  }
  for (int64_t index = 0; index < kept; ++index) {
    std::memmove(span.state + index * channels, past(span.rows + index), count * sizeof(float));
  }
}

// The values of one position in a block, padded with zeros to whole vectors.
struct Position {
  alignas(64) float delta[ChannelBlock::most];
  alignas(64) float push[ChannelBlock::most];  // delta × x
};

HWY_INLINE void read_position(const ScanArgs& args, const ChannelBlock& block, int64_t row,
                              Position& position) {
  for (int64_t i = 0; i < block.count; i += lanes) {
    Floats delta = load(args.delta[row] + block.first + i, block.count - i);
    if (args.softplus) delta = softplus(delta);
    store(delta, position.delta + i);
    store(delta * load(args.x[row] + block.first + i, block.count - i), position.push + i);
  }
}

void scan_block(const ScanArgs& args, const ChannelBlock& block) {
  const auto [span, first, count] = block;
  Position position;
  alignas(64) float sums[ChannelBlock::most];
  for (int64_t row = span.first_row; row < span.first_row + span.rows; ++row) {
    read_position(args, block, row, position);
    std::fill_n(sums, ChannelBlock::most, 0.0F);
    for (int64_t n = 0; n < args.a.rows; ++n) {
      const Floats b = splat(args.b[row][n]);
      const Floats c = splat(args.c[row][n]);
      const float* a = args.a[n] + first;
      float* state = span.state + n * args.a.columns;
      for (int64_t i = 0; i < count; i += lanes) {
        const Floats h = hn::MulAdd(decay(load(position.delta + i), load(a + i, count - i)),
                                    load(state + i, count - i), load(position.push + i) * b);
        store(h, state + i, count - i);
        store(hn::MulAdd(h, c, load(sums + i)), sums + i);
      }
    }
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t left = count - i;
      Floats value = load(sums + i);
      if (args.d != nullptr) {
        value =
            hn::MulAdd(load(args.d + first + i, left), load(args.x[row] + first + i, left), value);
      }
      if (args.z.data != nullptr) {
        const Floats z = load(args.z[row] + first + i, left);
        value = value * times_sigmoid(z, z);
      }
      store(value, args.output[row] + first + i, left);
    }
  }
}

// The forward pass keeps no states, so the backward pass starts by making them again.
void recall_states(const ScanArgs& args, const ChannelBlock& block, float* history) {
  const auto [span, first, count] = block;
  const int64_t step = args.a.rows * ChannelBlock::most;
  for (int64_t n = 0; n < args.a.rows; ++n, history += ChannelBlock::most) {
    for (int64_t i = 0; i < count; i += lanes) {
      store(load(span.state + n * args.a.columns + i, count - i), history + i);
    }
  }
  Position position;
  for (int64_t row = span.first_row; row < span.first_row + span.rows; ++row) {
    read_position(args, block, row, position);
    for (int64_t n = 0; n < args.a.rows; ++n, history += ChannelBlock::most) {
      const Floats b = splat(args.b[row][n]);
      for (int64_t i = 0; i < count; i += lanes) {
        const Floats kept = decay(load(position.delta + i), load(args.a[n] + first + i, count - i));
        store(hn::MulAdd(kept, load(history - step + i), load(position.push + i) * b), history + i);
      }
    }
  }
}

// `before` is the block's state before the row, and is followed by the one after it.
void scan_row_backward(const ScanArgs& args, const ScanGradients& gradients,
                       const ChannelBlock& block, const ScanWorkspace& workspace, int64_t row,
                       const float* before) {
  const int64_t first = block.first;
  const int64_t count = block.count;
  const int64_t size = args.a.rows;
  Position position;
  read_position(args, block, row, position);
  Position gradient{};
  for (int64_t n = 0; n < size; ++n, before += ChannelBlock::most) {
    const float* after = before + size * ChannelBlock::most;
    float* carried = workspace.state_gradient + n * args.a.columns;
    float* of_a = gradients.a[n] + first;
    Floats of_b = splat(0);
    Floats of_c = splat(0);
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t left = count - i;
      const Floats of_output = load(gradients.output[row] + first + i, left);
      const Floats delta = load(position.delta + i);
      const Floats a = load(args.a[n] + first + i, left);
      const Floats of_h = hn::MulAdd(of_output, splat(args.c[row][n]), load(carried + i, left));
      const Floats of_before = of_h * decay(delta, a);
      const Floats of_exponent = of_before * load(before + i);
      of_b = hn::MulAdd(of_h, load(position.push + i), of_b);
      of_c = hn::MulAdd(of_output, load(after + i), of_c);
      store(hn::MulAdd(of_h, splat(args.b[row][n]), load(gradient.push + i)), gradient.push + i);
      store(hn::MulAdd(of_exponent, a, load(gradient.delta + i)), gradient.delta + i);
      store(hn::MulAdd(of_exponent, delta, load(of_a + i, left)), of_a + i, left);
      store(of_before, carried + i, left);
    }
    workspace.shares[row][n] = sum_of(of_b);
    workspace.shares[row][size + n] = sum_of(of_c);
  }
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t left = count - i;
    const Floats of_push = load(gradient.push + i);
    store(of_push * load(position.delta + i), gradients.x[row] + first + i, left);
    store(hn::MulAdd(of_push, load(args.x[row] + first + i, left), load(gradient.delta + i)),
          gradients.delta[row] + first + i, left);
  }
}

void scan_block_backward(const ScanArgs& args, const ScanGradients& gradients,
                         const ChannelBlock& block, const ScanWorkspace& workspace) {
  recall_states(args, block, workspace.history);
  for (int64_t index = block.span.rows - 1; index >= 0; --index) {
    scan_row_backward(args, gradients, block, workspace, block.span.first_row + index,
                      workspace.history + index * args.a.rows * ChannelBlock::most);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(convolve_block);
HWY_EXPORT(scan_block);
HWY_EXPORT(scan_block_backward);

namespace {

ChannelBlock block_of(const StateView& states, int64_t sequence, int64_t index, int64_t channels) {
  const int64_t first = index * ChannelBlock::most;
  ChannelBlock block{states.spans[sequence], first, std::min(ChannelBlock::most, channels - first)};
  if (block.span.state != nullptr) block.span.state += states.offset + first;
  return block;
}

void for_blocks(const StateView& states, int64_t channels,
                FunctionRef<void(const ChannelBlock&)> visit) {
  const int64_t blocks = divide_up(channels, ChannelBlock::most);
  parallel_for(std::ssize(states.spans) * blocks, [&](int64_t task) {
    visit(block_of(states, task / blocks, task % blocks, channels));
  });
}

class CpuStateSpaceKernels final : public StateSpaceKernels {
 public:
  void convolve(const CausalConvolutionArgs& args) const override {
    for_blocks(args.states, args.input.columns, [&](const ChannelBlock& block) {
      HWY_DYNAMIC_DISPATCH(convolve_block)(args, block);
    });
  }

  void scan(const ScanArgs& args) const override {
    for_blocks(args.states, args.x.columns,
               [&](const ChannelBlock& block) { HWY_DYNAMIC_DISPATCH(scan_block)(args, block); });
  }

  // A block goes through the sequences in order, and the blocks' shares are added in order.
  void scan_backward(const ScanArgs& args, const ScanGradients& gradients) const override {
    const int64_t rows = args.x.rows;
    const int64_t size = args.a.rows;
    const int64_t channels = args.a.columns;
    const int64_t blocks = divide_up(channels, ChannelBlock::most);
    const Tensor shares = Tensor::empty({blocks, rows, 2 * size});
    const auto shares_of = [&](int64_t index) {
      return OutputRows{shares.data<float>() + index * rows * 2 * size, rows, 2 * size, 2 * size};
    };
    for (int64_t n = 0; n < size; ++n) std::fill_n(gradients.a[n], channels, 0.0F);
    parallel_for(blocks, [&](int64_t index) {
      for (int64_t sequence = 0; sequence < std::ssize(args.states.spans); ++sequence) {
        const ChannelBlock block = block_of(args.states, sequence, index, channels);
        const Tensor history = Tensor::empty({block.span.rows + 1, size, ChannelBlock::most});
        float* carried =
            gradients.states + (size > 0 ? sequence * size * channels + block.first : 0);
        const ScanWorkspace workspace{history.data<float>(), carried, shares_of(index)};
        HWY_DYNAMIC_DISPATCH(scan_block_backward)(args, gradients, block, workspace);
      }
    });
    for_rows(rows, blocks * size, [&](int64_t row) {
      std::fill_n(gradients.b[row], size, 0.0F);
      std::fill_n(gradients.c[row], size, 0.0F);
      for (int64_t index = 0; index < blocks; ++index) {
        const float* share = shares_of(index)[row];
        for (int64_t n = 0; n < size; ++n) {
          gradients.b[row][n] += share[n];
          gradients.c[row][n] += share[size + n];
        }
      }
    });
  }
};

}  // namespace
}  // namespace treadle::cpu

const treadle::StateSpaceKernels& treadle::StateSpaceKernels::of(const Backend& /*backend*/) {
  static const cpu::CpuStateSpaceKernels kernels;
  return kernels;
}
#endif
