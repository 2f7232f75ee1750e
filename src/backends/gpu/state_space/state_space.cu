// Causal convolution and the selective scan. Neighbouring threads take neighbouring channels.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/state_space/args.h"
#include "core/arithmetic.h"

namespace treadle::gpu::state_space {
namespace {

__device__ float silu(float x) {
  return x < -80 ? 0 : x / (1 + expf(-x));
}

__device__ float softplus(float x) {
  return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
}

__global__ void __launch_bounds__(convolution_threads) convolve(const Convolve args) {
  const int64_t channels = args.input.columns;
  const int64_t channel = int64_t{blockIdx.y} * convolution_threads + threadIdx.x;
  if (channel >= channels) return;
  const Piece piece = args.pieces[blockIdx.x];
  const StateSpan span = piece.span;
  const int64_t kept = args.taps.rows - 1;
  const int64_t own = args.state_offset + channel;
  // The state's rows, and then the sequence's.
  const auto past = [&](int64_t index) {
    return *(index < kept ? span.state + own + index * channels
                          : args.input[span.first_row + index - kept] + channel);
  };
  const float bias = args.bias != nullptr ? args.bias[channel] : 0;
  for (int64_t row = piece.begin; row < min(piece.begin + args.piece_rows, span.rows); ++row) {
    float sum = bias;
#pragma unroll 4
    for (int64_t tap = 0; tap <= kept; ++tap)
      sum = fmaf(past(row + tap), args.taps[tap][channel], sum);
    args.output[span.first_row + row][channel] = args.silu ? silu(sum) : sum;
  }
  if (piece.begin > 0) return;
  for (int64_t index = 0; index < kept; ++index)
    span.state[own + index * channels] = past(span.rows + index);
}

// A value for each of a thread's states.
using States = Pack<float, thread_states>;

// A thread's place in a scan, while its block holds the states from `first_held` on.
struct Seat {
  int slot;  // among the block's channels
  int group;
  int64_t channel;
  int64_t channels;
  int64_t first_held;
  int64_t size;  // of a channel's state

  __device__ Seat(const ScanOperands& operands, int64_t first)
      : slot(static_cast<int>(threadIdx.x) % scan_channels),
        group(static_cast<int>(threadIdx.x) / scan_channels),
        channel(int64_t{blockIdx.y} * scan_channels + slot),
        channels(operands.x.columns),
        first_held(first),
        size(operands.a.rows) {}

  __device__ bool has_channel() const { return channel < channels; }
  __device__ int64_t state(int i) const { return first_held + group * thread_states + i; }
  __device__ bool has(int i) const { return has_channel() && state(i) < size; }
  // The ith of the rows of a tile that this thread loads and stores.
  __device__ int tile_row(int i) const { return i * scan_groups + group; }

  // Of a matrix with a row for each state, from element `start` of `data` on.
  __device__ States load(const float* data, int64_t start, int64_t stride) const {
    States values;
#pragma unroll
    for (int i = 0; i < thread_states; ++i)
      values[i] = has(i) ? data[start + state(i) * stride + channel] : 0;
    return values;
  }
  __device__ void store(const States& values, float* data, int64_t start) const {
#pragma unroll
    for (int i = 0; i < thread_states; ++i) {
      if (has(i)) data[start + state(i) * channels + channel] = values[i];
    }
  }
};

// A thread's rows of a tile, in its channel; 0 where there is none.
template <int Height>
struct Column {
  float values[Height / scan_groups];

  __device__ Column(InputRows rows, const Seat& seat, int64_t first, int count) {
#pragma unroll
    for (int i = 0; i < Height / scan_groups; ++i) {
      const bool exists = rows.data != nullptr && seat.has_channel() && seat.tile_row(i) < count;
      values[i] = exists ? rows[first + seat.tile_row(i)][seat.channel] : 0;
    }
  }
};

// Some rows' operands in shared memory, so that the steps through them wait for no load.
template <int Height>
struct Tile {
  States b[Height][scan_groups];
  States c[Height][scan_groups];
  float delta[Height][scan_channels];
  float push[Height][scan_channels];  // delta × x

  // Once the block is done with the last tile. Returns this thread's x.
  __device__ Column<Height> fill(const ScanOperands& operands, const Seat& seat, int64_t first,
                                 int count) {
    const Column<Height> xs(operands.x, seat, first, count);
    const Column<Height> deltas(operands.delta, seat, first, count);
#pragma unroll
    for (int start = 0; start < Height * held_states; start += scan_threads) {
      const int row = (start + static_cast<int>(threadIdx.x)) / held_states;
      const int held = static_cast<int>(threadIdx.x) % held_states;
      const int64_t state = seat.first_held + held;
      const bool exists = row < count && state < seat.size;
      const int group = held / thread_states;
      b[row][group][held % thread_states] = exists ? operands.b[first + row][state] : 0;
      c[row][group][held % thread_states] = exists ? operands.c[first + row][state] : 0;
    }
#pragma unroll
    for (int i = 0; i < Height / scan_groups; ++i) {
      if (seat.tile_row(i) >= count) continue;
      const float step = operands.softplus ? softplus(deltas.values[i]) : deltas.values[i];
      delta[seat.tile_row(i)][seat.slot] = step;
      push[seat.tile_row(i)][seat.slot] = step * xs.values[i];
    }
    __syncthreads();
    return xs;
  }

  __device__ States advanced(States h, const States& a, const Seat& seat, int row) const {
    const States inputs = b[row][seat.group];
#pragma unroll
    for (int i = 0; i < thread_states; ++i) {
      const float next =
          fmaf(expf(delta[row][seat.slot] * a[i]), h[i], push[row][seat.slot] * inputs[i]);
      h[i] = seat.has(i) ? next : 0;
    }
    return h;
  }
};

// Each group's part of a sum over a channel's states.
template <int Height>
struct GroupSums {
  float parts[Height][scan_groups][scan_channels];

  __device__ float total(int row, const Seat& seat) const {
    float sum = 0;
#pragma unroll
    for (int group = 0; group < scan_groups; ++group) sum += parts[row][group][seat.slot];
    return sum;
  }
};

// Takes the held states through a span. The output gathers h · c until the last of them.
__device__ void scan_held(const Scan& args, const StateSpan& span, const Seat& seat) {
  constexpr int height = 32;
  const ScanOperands& operands = args.operands;
  Tile<height>& tile = shared<Tile<height>>();
  GroupSums<height>& sums = shared<GroupSums<height>>();
  const bool is_last = seat.first_held + held_states >= seat.size;
  const States a = seat.load(operands.a.data, 0, operands.a.stride);
  States h = seat.load(span.state, operands.state_offset, seat.channels);
  const float d = args.d != nullptr && seat.has_channel() ? args.d[seat.channel] : 0;
  for (int64_t done = 0; done < span.rows; done += height) {
    const int64_t first = span.first_row + done;
    const int count = static_cast<int>(min(span.rows - done, int64_t{height}));
    const Column<height> z(args.z, seat, first, count);
    const Column<height> x = tile.fill(operands, seat, first, count);
#pragma unroll 4
    for (int row = 0; row < count; ++row) {
      h = tile.advanced(h, a, seat, row);
      const States c = tile.c[row][seat.group];
      float sum = 0;
#pragma unroll
      for (int i = 0; i < thread_states; ++i) sum = fmaf(h[i], c[i], sum);
      sums.parts[row][seat.group][seat.slot] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < height / scan_groups; ++i) {
      if (seat.tile_row(i) >= count || !seat.has_channel()) continue;
      float& output = args.output[first + seat.tile_row(i)][seat.channel];
      float value = sums.total(seat.tile_row(i), seat);
      if (seat.first_held > 0) value += output;
      if (is_last && args.d != nullptr) value = fmaf(d, x.values[i], value);
      output = is_last && args.z.data != nullptr ? value * silu(z.values[i]) : value;
    }
  }
  seat.store(h, span.state, operands.state_offset);
}

__global__ void __launch_bounds__(scan_threads) scan(const Scan args) {
  const StateSpan span = args.operands.spans[blockIdx.x];
  for (int64_t first = 0; first == 0 || first < args.operands.a.rows; first += held_states)
    scan_held(args, span, Seat(args.operands, first));
}

// The backward pass of the held states. The forward pass kept none, so it goes forward once to
// leave checkpoints, and then makes each tile's states again from the last tile to the first.
struct Backward {
  static constexpr int height = recalled_rows;

  struct Room {
    Tile<height> tile;
    float of_output[height][scan_channels];
    GroupSums<height> of_push;
    GroupSums<height> of_delta;
  };

  const ScanBackward& args;
  const StateSpan span;
  const Seat seat;
  Room& room;
  const States a;
  States of_a;
  States carried;  // the gradient of the state

  __device__ int64_t checkpoint(int64_t done) const {
    const int64_t number = span.first_row / height + blockIdx.x + done / height;
    return (number * held_states - seat.first_held) * seat.channels;
  }

  __device__ void leave_checkpoints() const {
    States h = seat.load(span.state, args.operands.state_offset, seat.channels);
    for (int64_t done = 0; done < span.rows; done += height) {
      seat.store(h, args.checkpoints, checkpoint(done));
      if (done + height >= span.rows) break;
      room.tile.fill(args.operands, seat, span.first_row + done, height);
#pragma unroll
      for (int row = 0; row < height; ++row) h = room.tile.advanced(h, a, seat, row);
      __syncthreads();
    }
  }

  __device__ void through_row(int64_t first, int row, const States& before, const States& after) {
    const float of_output = room.of_output[row][seat.slot];
    const float delta = room.tile.delta[row][seat.slot];
    const float push = room.tile.push[row][seat.slot];
    const int64_t share = (blockIdx.y * args.operands.x.rows + first + row) * seat.size;
    float of_push = 0;
    float of_delta = 0;
#pragma unroll
    for (int i = 0; i < thread_states; ++i) {
      const float of_h = fmaf(of_output, room.tile.c[row][seat.group][i], carried[i]);
      const float of_b = warp_reduce<scan_channels>(seat.has(i) ? of_h * push : 0, Sum{});
      const float of_c = warp_reduce<scan_channels>(seat.has(i) ? of_output * after[i] : 0, Sum{});
      if (!seat.has(i)) continue;
      if (seat.slot == 0) {
        args.shares.b[share + seat.state(i)] = of_b;
        args.shares.c[share + seat.state(i)] = of_c;
      }
      carried[i] = of_h * expf(delta * a[i]);
      const float of_exponent = carried[i] * before[i];
      of_push = fmaf(of_h, room.tile.b[row][seat.group][i], of_push);
      of_delta = fmaf(of_exponent, a[i], of_delta);
      of_a[i] = fmaf(of_exponent, delta, of_a[i]);
    }
    room.of_push.parts[row][seat.group][seat.slot] = of_push;
    room.of_delta.parts[row][seat.group][seat.slot] = of_delta;
  }

  __device__ void through_tile(int64_t done) {
    const ScanGradients& gradients = args.gradients;
    const int64_t first = span.first_row + done;
    const int count = static_cast<int>(min(span.rows - done, int64_t{height}));
    States history[height + 1];
    history[0] = seat.load(args.checkpoints, checkpoint(done), seat.channels);
    const Column<height> of_output(gradients.output, seat, first, count);
#pragma unroll
    for (int i = 0; i < height / scan_groups; ++i)
      room.of_output[seat.tile_row(i)][seat.slot] = of_output.values[i];
    const Column<height> x = room.tile.fill(args.operands, seat, first, count);
#pragma unroll
    for (int row = 0; row < height; ++row)
      history[row + 1] = row < count ? room.tile.advanced(history[row], a, seat, row) : States{};
#pragma unroll
    for (int row = height - 1; row >= 0; --row) {
      if (row < count) through_row(first, row, history[row], history[row + 1]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < height / scan_groups; ++i) {
      const int row = seat.tile_row(i);
      if (row >= count || !seat.has_channel()) continue;
      const float of_push = room.of_push.total(row, seat);
      float& of_x = gradients.x[first + row][seat.channel];
      float& of_delta = gradients.delta[first + row][seat.channel];
      of_x = fmaf(of_push, room.tile.delta[row][seat.slot], seat.first_held > 0 ? of_x : 0);
      of_delta = fmaf(of_push, x.values[i], room.of_delta.total(row, seat)) +
                 (seat.first_held > 0 ? of_delta : 0);
    }
    __syncthreads();
  }
};

__global__ void __launch_bounds__(scan_threads) scan_backward(const ScanBackward args) {
  const ScanOperands& operands = args.operands;
  const StateSpan span = operands.spans[blockIdx.x];
  for (int64_t first = 0; first == 0 || first < operands.a.rows; first += held_states) {
    const Seat seat(operands, first);
    const int64_t own = blockIdx.x * seat.size * seat.channels;
    Backward backward{args,
                      span,
                      seat,
                      shared<Backward::Room>(),
                      seat.load(operands.a.data, 0, operands.a.stride),
                      {},
                      seat.load(args.gradients.states, own, seat.channels)};
    backward.leave_checkpoints();
    for (int64_t tiles = divide_up(span.rows, recalled_rows); tiles > 0; --tiles)
      backward.through_tile((tiles - 1) * recalled_rows);
    seat.store(backward.carried, args.gradients.states, own);
    seat.store(backward.of_a, args.shares.a, own);
  }
}

// Of `count` dense matrices, in order.
__device__ void add_up(const float* shares, int64_t count, OutputRows sums) {
  const int64_t size = sums.rows * sums.columns;
  for (int64_t item = first_item(); item < size; item += item_step()) {
    float sum = 0;
#pragma unroll 8
    for (int64_t share = 0; share < count; ++share) sum += shares[share * size + item];
    sums[item / sums.columns][item % sums.columns] = sum;
  }
}

__global__ void __launch_bounds__(256) add_shares(const AddShares args) {
  add_up(args.shares.a, args.shares.spans, args.gradients.a);
  add_up(args.shares.b, args.shares.channel_blocks, args.gradients.b);
  add_up(args.shares.c, args.shares.channel_blocks, args.gradients.c);
}

const Registered convolution(convolve);
const Registered forward(scan);
const Registered backward_pass(scan_backward);
const Registered shares_sum(add_shares);

}  // namespace
}  // namespace treadle::gpu::state_space
