// Causal convolution and the selective scan. Vectors run across channels, which never mix in the
// forward pass, and a task takes one block of them through a sequence.

#include <algorithm>
#include <cstring>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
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

// A block's rows lie too far apart for the CPU to see the next one coming.
HWY_INLINE void prefetch_row(InputRows rows, const ChannelBlock& block, int64_t row) {
  constexpr int64_t line_floats = 16;
  if (rows.data == nullptr || row >= block.span.first_row + block.span.rows) return;
  for (int64_t i = 0; i < block.count; i += line_floats) {
    __builtin_prefetch(rows[row] + block.first + i);
  }
}

// Copies a block's rows next to each other, and pads them with zeros to whole vectors. Where they
// are, they would evict each other from the cache.
void gather_rows(InputRows rows, float* dense) {
  for (int64_t row = 0; row < rows.rows; ++row, dense += ChannelBlock::most) {
    for (int64_t i = 0; i < rows.columns; i += lanes) {
      store(load(rows[row] + i, rows.columns - i), dense + i);
    }
  }
}

InputRows state_rows(const ChannelBlock& block, InputRows a) {
  return {block.span.state, a.rows, block.count, a.columns};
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
  const int64_t whole = count / lanes * lanes;
  alignas(64) float biases[ChannelBlock::most] = {};
  if (args.bias != nullptr) std::copy_n(args.bias + first, count, biases);
  for (int64_t row = 0; row < span.rows; ++row) {
    prefetch_row(args.input, block, span.first_row + row + 2);
    alignas(64) float sums[ChannelBlock::most];
    for (int64_t tap = 0; tap <= kept; ++tap) {
      const float* x = past(row + tap);
      const float* weights = args.taps[tap] + first;
      const float* before = tap == 0 ? biases : sums;
      for (int64_t i = 0; i < whole; i += lanes) {
        store(hn::MulAdd(load(x + i), load(weights + i), load(before + i)), sums + i);
      }
      if (const int64_t i = whole; i < count) {
        store(hn::MulAdd(load(x + i, count - i), load(weights + i, count - i), load(before + i)),
              sums + i);
      }
    }
    for (int64_t i = 0; args.silu && i < count; i += lanes) {
      store(times_sigmoid(load(sums + i), load(sums + i)), sums + i);
    }
    std::copy_n(sums, count, args.output[span.first_row + row] + first);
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

// Moves the gathered `state` on by one position, and gives each channel's h · c.
void advance(const Position& position, const float* a, const float* b, const float* c, int64_t size,
             int64_t count, float* state, float* sums) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats delta = load(position.delta + i);
    const Floats push = load(position.push + i);
    Floats sum = splat(0);
    for (int64_t n = 0, at = i; n < size; ++n, at += ChannelBlock::most) {
      const Floats h = hn::MulAdd(decay(delta, load(a + at)), load(state + at), push * splat(b[n]));
      store(h, state + at);
      sum = hn::MulAdd(h, splat(c[n]), sum);
    }
    store(sum, sums + i);
  }
}

void scan_block(const ScanArgs& args, const ChannelBlock& block) {
  const auto [span, first, count] = block;
  const int64_t size = args.a.rows;
  const Tensor scratch = Tensor::empty({2, size, ChannelBlock::most});
  auto* a = scratch.data<float>();
  float* state = a + size * ChannelBlock::most;
  if (size > 0) gather_rows({args.a.data + first, size, count, args.a.stride}, a);
  gather_rows(state_rows(block, args.a), state);
  Position position;
  alignas(64) float sums[ChannelBlock::most];
  for (int64_t row = span.first_row; row < span.first_row + span.rows; ++row) {
    read_position(args, block, row, position);
    for (const InputRows& rows : {args.x, args.delta, args.z}) prefetch_row(rows, block, row + 1);
    advance(position, a, args.b[row], args.c[row], size, count, state, sums);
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
  for (int64_t n = 0; n < size; ++n) {
    std::copy_n(state + n * ChannelBlock::most, count, span.state + n * args.a.columns);
  }
}

// The forward pass keeps no states, so the backward pass starts by making them again.
void recall_states(const ScanArgs& args, const ChannelBlock& block, float* history) {
  const auto [span, first, count] = block;
  const int64_t step = args.a.rows * ChannelBlock::most;
  gather_rows(state_rows(block, args.a), history);
  history += step;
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

const treadle::StateSpaceKernels& treadle::StateSpaceKernels::on_cpu() {
  return cpu::lasting<cpu::CpuStateSpaceKernels>();
}
#endif
