// Kernels over rows of float32.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/device/shortcuts.cuh"
#include "backends/gpu/rows/args.h"
#include "core/arithmetic.h"

namespace treadle::gpu {
namespace {

// A thread's share of a row's columns, in runs of `Width`.
template <int Width>
struct Share {
  static constexpr int held = RowTeam::held_packs;
  using Floats = Pack<float, Width>;
  using Batch = Pack<Floats, held>;

  int threads;
  int64_t columns;  // 0 for a team that has no row, and only takes part in shuffles

  __device__ int64_t own_column() const { return static_cast<int>(threadIdx.x) % threads * Width; }

  __device__ Batch load(const float* row, int64_t first) const {
    Batch batch = {};
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const int64_t column = first + i * threads * Width;
      if (column < columns) batch[i] = load_pack<Width>(row + column);
    }
    return batch;
  }

  // Calls `visit(first)` with the first column of each batch after the one that is held.
  template <class Visit>
  __device__ void for_later_batches(Visit visit) const {
    const int step = held * threads * Width;
    for (int64_t first = own_column() + step; first < columns; first += step) visit(first);
  }

  // Calls `visit(index, column)` for the packs of a batch that lie within the row.
  template <class Visit>
  __device__ void for_packs(int64_t first, Visit visit) const {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const int64_t column = first + i * threads * Width;
      if (column < columns) visit(i, column);
    }
  }

  // Calls `visit(pack, column)` for all of the share, of which the first batch is at hand.
  template <class Visit>
  __device__ void read(const float* row, const Batch& first_batch, Visit visit) const {
    for_packs(own_column(), [&](int i, int64_t column) { visit(first_batch[i], column); });
    for_later_batches([&](int64_t first) {
      const Batch batch = load(row, first);
      for_packs(first, [&](int i, int64_t column) { visit(batch[i], column); });
    });
  }

  template <class Combine>
  __device__ float reduce(float value, Combine combine) const {
    if (threads > warp_size) return block_reduce(value, combine);
    for (int mask = threads / 2; mask > 0; mask /= 2)
      value = combine(value, shuffle_xor(value, mask));
    return value;
  }
};

// Calls `work(share, row)` in every thread of a block equally often.
template <int Width, class Work>
__device__ void for_team_rows(const InputRows& input, RowTeam team, Work work) {
  const int teams = static_cast<int>(blockDim.x) / team.threads;
  for (int64_t first = int64_t{blockIdx.x} * teams; first < input.rows;
       first += int64_t{gridDim.x} * teams) {
    const int64_t row = first + static_cast<int>(threadIdx.x) / team.threads;
    const bool present = row < input.rows;
    work(Share<Width>{team.threads, present ? input.columns : 0}, present ? row : 0);
  }
}

template <int Width>
__device__ void norm_row(const NormRowsArgs& args, const Share<Width>& share, int64_t row) {
  using Floats = typename Share<Width>::Floats;
  using Batch = typename Share<Width>::Batch;
  const auto load_optional = [&](const float* vector, int64_t first) {
    return vector != nullptr ? share.load(vector, first) : Batch{};
  };
  const float* input = args.input[row];
  const Batch held = share.load(input, share.own_column());
  // These are asked for early, so that their wait overlaps with the sums.
  const Batch held_gain = load_optional(args.gain, share.own_column());
  const Batch held_bias = load_optional(args.bias, share.own_column());

  const auto sum_of = [&](auto term) {
    float sum = 0;
    share.read(input, held, [&](const Floats& values, int64_t) {
#pragma unroll
      for (int j = 0; j < Width; ++j) sum += term(values[j]);
    });
    return share.reduce(sum, Sum());
  };
  const auto count = static_cast<float>(args.input.columns);
  const float mean = args.kind == NormKind::layer ? sum_of([](float x) { return x; }) / count : 0;
  const float squares = sum_of([&](float x) { return (x - mean) * (x - mean); });
  const bool is_length = args.kind == NormKind::unit_length;
  const float root = sqrtf(is_length ? squares : squares / count + args.epsilon);
  const float factor = 1 / (is_length && root < args.epsilon ? args.epsilon : root);

  const auto write = [&](int64_t first, Batch values, const Batch& gain, const Batch& bias) {
    share.for_packs(first, [&](int i, int64_t column) {
#pragma unroll
      for (int j = 0; j < Width; ++j) {
        float& value = values[i][j];
        value = (value - mean) * factor;
        if (args.gain != nullptr) value *= gain[i][j];
        if (args.bias != nullptr) value += bias[i][j];
      }
      store_pack(args.output[row] + column, values[i]);
    });
  };
  write(share.own_column(), held, held_gain, held_bias);
  share.for_later_batches([&](int64_t first) {
    write(first, share.load(input, first), load_optional(args.gain, first),
          load_optional(args.bias, first));
  });
}

template <int Width>
__global__ void __launch_bounds__(RowTeam::max_threads) norm_rows(NormRowsArgs args) {
  for_team_rows<Width>(args.input, args.team,
                       [&](const Share<Width>& share, int64_t row) { norm_row(args, share, row); });
}

// One pass finds both the maximum and the sum.
template <int Width>
__device__ void softmax_row(const SoftmaxRowsArgs& args, const Share<Width>& share, int64_t row) {
  using Floats = typename Share<Width>::Floats;
  const auto term = [](float power) { return fast_exp2(power * log2_e); };
  const float* input = args.input[row];
  const auto held = share.load(input, share.own_column());
  float own_maximum = lowest_float;
  float own_sum = 0;
  share.read(input, held, [&](const Floats& values, int64_t) {
    float highest = own_maximum;
#pragma unroll
    for (int j = 0; j < Width; ++j) highest = fmaxf(highest, values[j]);
    own_sum *= term(own_maximum - highest);
    own_maximum = highest;
#pragma unroll
    for (int j = 0; j < Width; ++j) own_sum += term(values[j] - highest);
  });
  const float maximum = share.reduce(own_maximum, Largest());
  const float sum = share.reduce(own_sum * term(own_maximum - maximum), Sum());
  const float normalizer = args.logarithm ? logf(sum) : 1 / sum;
  share.read(input, held, [&](Floats values, int64_t column) {
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      const float shifted = values[j] - maximum;
      values[j] = args.logarithm ? shifted - normalizer : expf(shifted) * normalizer;
    }
    store_pack(args.output[row] + column, values);
  });
}

template <int Width>
__global__ void __launch_bounds__(RowTeam::max_threads) softmax_rows(SoftmaxRowsArgs args) {
  for_team_rows<Width>(args.input, args.team, [&](const Share<Width>& share, int64_t row) {
    softmax_row(args, share, row);
  });
}

// Spreads `visit(row, index)` over the grid, for `count` items in each row.
template <class Visit>
__device__ void for_row_items(int64_t rows, int64_t count, Visit visit) {
  for (int64_t item = first_item(); item < rows * count; item += item_step())
    visit(item / count, item % count);
}

__global__ void __launch_bounds__(row_threads) rotary_angles(RotaryAnglesArgs args) {
  const int64_t half = args.angles.columns / 2;
  for_row_items(args.angles.rows, half, [&](int64_t row, int64_t i) {
    const float angle = static_cast<float>(args.positions[row]) * args.frequencies[i];
    args.angles[row][i] = cosf(angle) * args.magnitude;
    args.angles[row][half + i] = sinf(angle) * args.magnitude;
  });
}

// One thread reads and writes both elements of a pair, so the output may be the input.
template <int Width>
__global__ void __launch_bounds__(row_threads) rotate(RotateArgs args) {
  const int64_t half = args.angles.columns / 2;
  const int64_t pairs = args.heads.columns / args.head_size * half;
  for_row_items(args.heads.rows, pairs / Width, [&](int64_t row, int64_t index) {
    const int64_t i = index * Width % half;
    const int64_t column = index * Width / half * args.head_size + i;
    const auto cosine = load_pack<Width>(args.angles[row] + i);
    const auto sine = load_pack<Width>(args.angles[row] + half + i);
    const auto x = load_pack<Width>(args.heads[row] + column);
    const auto y = load_pack<Width>(args.heads[row] + half + column);
    Pack<float, Width> turned_x;
    Pack<float, Width> turned_y;
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      turned_x[j] = x[j] * cosine[j] - y[j] * sine[j];
      turned_y[j] = y[j] * cosine[j] + x[j] * sine[j];
    }
    store_pack(args.output[row] + column, turned_x);
    store_pack(args.output[row] + half + column, turned_y);
  });
}

template <int Width>
__global__ void __launch_bounds__(row_threads) take_rows(TakeRowsArgs args) {
  for_row_items(args.output.rows, args.output.columns / Width, [&](int64_t row, int64_t index) {
    const int32_t source = args.indices[row];
    Pack<float, Width> values = {};
    if (source >= 0) values = load_pack<Width>(args.input[source] + index * Width);
    store_pack(args.output[row] + index * Width, values);
  });
}

// The maximum keeps a NaN only from the first row, as it does on a CPU.
template <int Width>
__device__ void pool_into(Pack<float, Width>& pooled, const Pack<float, Width>& values,
                          float weight, Pooling pooling) {
#pragma unroll
  for (int j = 0; j < Width; ++j) {
    const float larger = pooled[j] < values[j] ? values[j] : pooled[j];
    pooled[j] = pooling == Pooling::max ? larger : pooled[j] + weight * values[j];
  }
}

// The rows of a run are dealt out to layers of the block, and the first layer merges them in order.
template <int Width>
__global__ void __launch_bounds__(row_threads) pool_rows(PoolRowsArgs args) {
  constexpr int strip = PoolRowsArgs::strip_packs;
  constexpr int layers = row_threads / strip;
  struct Layers {
    Pack<float, Width> pooled[layers][strip];
  };
  auto& of_layers = shared<Layers>().pooled;
  const int layer = static_cast<int>(threadIdx.x) / strip;
  const int place = static_cast<int>(threadIdx.x) % strip;
  const Pooling pooling = args.pooling;
  const int64_t strips = divide_up(args.output.columns, strip * Width);
  for (int64_t item = blockIdx.x; item < args.output.rows * strips; item += gridDim.x) {
    const int64_t run = item / strips;
    const int64_t column = (item % strips * strip + place) * Width;
    const bool present = column < args.output.columns;
    const int64_t first = pooling == Pooling::last ? args.bounds[run + 1] - 1 : args.bounds[run];
    const int64_t rows = pooling == Pooling::first ? 1 : args.bounds[run + 1] - first;
    Pack<float, Width> pooled = {};
    if (present && pooling == Pooling::max) pooled = load_pack<Width>(args.input[first] + column);
#pragma unroll 4
    for (int64_t row = layer; row < (present ? rows : 0); row += layers) {
      const float weight = pooling == Pooling::weighted_mean ? static_cast<float>(row + 1) : 1;
      pool_into(pooled, load_pack<Width>(args.input[first + row] + column), weight, pooling);
    }
    of_layers[layer][place] = pooled;
    __syncthreads();
    if (present && layer == 0) {
      for (int other = 1; other < layers; ++other)
        pool_into(pooled, of_layers[other][place], 1, pooling);
      auto divisor = static_cast<float>(pooling == Pooling::max ? 1 : rows);
      if (pooling == Pooling::weighted_mean) divisor *= (divisor + 1) / 2;
      if (pooling == Pooling::mean_sqrt_length) divisor = sqrtf(divisor);
#pragma unroll
      for (int j = 0; j < Width; ++j) pooled[j] /= divisor;
      store_pack(args.output[run] + column, pooled);
    }
    __syncthreads();
  }
}

const Registered kernels[] = {Registered(rotary_angles),
                              Registered(norm_rows<1>, 1),
                              Registered(norm_rows<row_pack>, row_pack),
                              Registered(softmax_rows<1>, 1),
                              Registered(softmax_rows<row_pack>, row_pack),
                              Registered(rotate<1>, 1),
                              Registered(rotate<row_pack>, row_pack),
                              Registered(take_rows<1>, 1),
                              Registered(take_rows<row_pack>, row_pack),
                              Registered(pool_rows<1>, 1),
                              Registered(pool_rows<row_pack>, row_pack)};

}  // namespace
}  // namespace treadle::gpu
