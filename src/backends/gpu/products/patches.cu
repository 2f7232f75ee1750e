// `linear` in one launch, for inputs of so few rows that reading the weights takes the time.
//
// Patches are narrow, so that even a small matrix gives every multiprocessor several. Weights go
// from memory straight to registers, and a warp asks for all those of a pass before it uses any.

#include <type_traits>

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/products/cell_tiles.cuh"
#include "backends/gpu/products/epilogue.cuh"

namespace treadle::gpu::products {
namespace {

__device__ uint32_t patch_index() {
  return blockIdx.z * gridDim.y + blockIdx.y;
}

// A block's part of the output. Its sums are numbered row by row.
template <int Height, int Width>
class Patch {
 public:
  __device__ explicit Patch(const PatchArgs& args)
      : args_(args), weights_(args.weight.data + patch_index() * args.patch_bytes) {}

  __device__ const std::byte* weight_row(int index) const {
    const std::byte* half = index < Width / 2 ? weights_ : weights_ + args_.partner_bytes;
    return half + static_cast<uint32_t>(index * args_.weight.stride);
  }

  // The last row stands in for those past it, whose sums are dropped.
  template <class Cells>
  __device__ const Cells* input_row(int index) const {
    const int row = static_cast<int>(blockIdx.x) * Height + index;
    const int64_t first = (row < args_.last_row ? row : args_.last_row) * args_.input_stride;
    return reinterpret_cast<const Cells*>(static_cast<const std::byte*>(args_.input) +
                                          first * (sizeof(Cells) / cell_inputs));
  }

  __device__ Ending ending_of(uint32_t item) const {
    const uint32_t outputs = args_.epilogue.gated ? Width / 2 : Width;
    if (item >= Height * Width || item % Width >= outputs) return {};
    return ending_at(args_.epilogue, blockIdx.x * Height + item / Width,
                     int64_t{patch_index()} * outputs + item % Width);
  }

  __device__ static float* sums_of_warp(int warp) {
    return dynamic_shared<float>() + warp * Height * Width;
  }

  // Adds up the warps' sums in order. The ending is that of the item with the thread's index.
  __device__ void store(Ending ending) const {
    __syncthreads();
    const int threads = static_cast<int>(blockDim.x);
#pragma unroll 1
    for (int item = static_cast<int>(threadIdx.x); item < Height * Width; item += threads) {
      if (Height * Width > warp_size && item >= threads) ending = ending_of(item);
      if (ending.target == nullptr) continue;
      float sum = 0;
      float partner_sum = 0;
#pragma unroll 4
      for (int warp = 0; warp < threads / warp_size; ++warp) {
        sum += sums_of_warp(warp)[item];
        if (args_.epilogue.gated) partner_sum += sums_of_warp(warp)[item + Width / 2];
      }
      finish(args_.epilogue, ending, sum, partner_sum);
    }
  }

 private:
  const PatchArgs& args_;
  const std::byte* weights_;
};

// Sums each value over the warp. Lanes give half of their values away at each step, and end with
// the sum of value lane / (warp_size / Count).
template <int Count, int Lanes = warp_size>
__device__ float warp_sums(const float (&values)[Count]) {
  if constexpr (Count == 1) {
    return warp_reduce<Lanes>(values[0], Sum());
  } else {
    const bool upper = (lane_index() & Lanes / 2) != 0;
    float kept[Count / 2];
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      const float low = values[i];
      const float high = values[Count / 2 + i];
      kept[i] = (upper ? high : low) + shuffle_xor(upper ? low : high, Lanes / 2);
    }
    return warp_sums<Count / 2, Lanes / 2>(kept);
  }
}

// Adds the products of one cell of each input row with that cell of each of the weight's rows.
template <int Height, int Width, WeightType Type>
__device__ void add_cells(const Patch<Height, Width>& patch, const WeightRows& weight, int input,
                          const Cell<Type> (&cells)[Width], float* sums) {
  if constexpr (is_quantized(Type)) {
    static_assert(Height == 1);
    const Floats plain =
        load_floats(patch.template input_row<Floats>(0)->items, input, weight.inputs);
    const float offset = dot(plain, load_floats(weight.means, input, weight.inputs));
    const Floats values = spread_and_mixed(plain, weight, input);
#pragma unroll
    for (int i = 0; i < Width; ++i)
      sums[i] += cells[i].scale() * dot(values, levels_of(cells[i])) + offset;
  } else {
    Floats values[Height];
#pragma unroll
    for (int row = 0; row < Height; ++row)
      values[row] =
          patch.template input_row<Floats>(row)[static_cast<uint32_t>(input) / cell_inputs];
#pragma unroll
    for (int i = 0; i < Height * Width; ++i)
      sums[i] = dot(values[i / Width], levels_of(cells[i % Width]), sums[i]);
  }
}

template <Method Kind, WeightType Type>
__global__ void __launch_bounds__(max_patch_threads(Kind), resident_blocks(Kind, Type))
    rows_kernel(const PatchArgs args) {
  constexpr int height = patch_rows(Kind);
  constexpr int width = patch_width(Kind, Type);
  if (patch_index() >= args.patches) return;
  const Patch<height, width> patch(args);
  const int inputs = args.weight.inputs;
  Cell<Type> cells[width];
  const auto fetch = [&](uint32_t input) {
#pragma unroll
    for (int i = 0; i < width; ++i)
      cells[i] = load_cell<Type>(args.weight, patch.weight_row(i), input / cell_inputs);
  };
  int input = static_cast<int>(threadIdx.x) * cell_inputs;
  fetch(input < inputs ? input : 0);
  const Ending ending = patch.ending_of(threadIdx.x);
  share_levels(Type);
  float sums[height * width] = {};
  // Mixing takes the whole warp. Its lanes past the inputs multiply some other cell by zeros.
  const int end = inputs + (is_quantized(Type) ? lane_index() * cell_inputs : 0);
#pragma unroll 1
  while (input < end) {
    add_cells(patch, args.weight, input, cells, sums);
    input += static_cast<int>(blockDim.x) * cell_inputs;
    if (input < inputs) fetch(input);
  }
  constexpr int lanes_per_sum = warp_size / (height * width);
  const float sum = warp_sums(sums);
  if (lane_index() % lanes_per_sum == 0)
    patch.sums_of_warp(warp_index())[lane_index() / lanes_per_sum] = sum;
  patch.store(ending);
}

template <class T, WeightType Type>
__device__ Strip strip_of(const Cell<Type> (&cells)[tile_rows_per_lane]) {
  Strip strip;
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    if constexpr (is_quantized(Type)) {
      strip.cells[slot] = words_of<T>(levels_of(cells[slot]));
    } else {
      strip.cells[slot] = cells[slot].words;
    }
    strip.factors[slot] = cells[slot].scale();
  }
  return strip;
}

// Each step of a row is scaled by itself, so nothing waits for the row's largest value.
template <class T>
__device__ Strip strip_of(const Floats (&cells)[tile_rows_per_lane]) {
  Strip strip;
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    Scaling scaling;
    if constexpr (!is_bfloat16<T>)
      scaling = scaling_for(row_reduce(largest_of(cells[slot]), Largest()));
    strip.cells[slot] = words_of<T>(cells[slot], scaling.forth);
    strip.factors[slot] = scaling.back;
  }
  return strip;
}

template <class T>
__device__ Strip strip_of(const Words (&cells)[tile_rows_per_lane]) {
  Strip strip{};
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) strip.cells[slot] = cells[slot];
  return strip;
}

constexpr int pass_cells = depth_multiple / cell_inputs;
constexpr int pass_steps = pass_cells / step_cells;

// A lane's cells of one pass over the rows of some tiles.
template <class Loaded, int Tiles>
struct Pass {
  template <class Load>
  __device__ void fetch(int first_cell, Load load) {
#pragma unroll
    for (int row = 0; row < Tiles * tile_rows_per_lane; ++row) {
      const int tile = row / tile_rows_per_lane;
      const int slot = row % tile_rows_per_lane;
#pragma unroll
      for (int step = 0; step < pass_steps; ++step) {
        cells[step][tile][slot] = load(tile * tile_size + row_of_slot(slot),
                                       first_cell + cell_in_step() + step * step_cells);
      }
    }
  }

  Loaded cells[pass_steps][Tiles][tile_rows_per_lane];
};

// A warp's sums of a square patch. Those of integer weights are transposed, since the operand that
// has factors goes on the left.
template <Method Kind, WeightType Type>
class PatchTiles {
 public:
  static constexpr int side = patch_rows(Kind);
  static constexpr int tiles = side / tile_size;
  using Input = std::conditional_t<Kind == Method::converting_tile, Floats, Words>;

  __device__ void add(const Pass<Input, tiles>& inputs, const Pass<Cell<Type>, tiles>& weights) {
#pragma unroll
    for (int step = 0; step < pass_steps; ++step) {
#pragma unroll
      for (int column = 0; column < tiles; ++column) {
        const Strip weight = strip_of<T>(weights.cells[step][column]);
#pragma unroll
        for (int row = 0; row < tiles; ++row)
          add_step(sums_[row][column], strip_of<T>(inputs.cells[step][row]), weight);
      }
    }
  }

  __device__ void write(float* target) const {
#pragma unroll
    for (int tile = 0; tile < tiles * tiles; ++tile) {
      float* corner = target + (tile / tiles * side + tile % tiles) * tile_size;
#pragma unroll
      for (int i = 0; i < tile_elements; ++i) {
        const int at = is_quantized(Type) ? tile_column(i) * side + tile_row(i)
                                          : tile_row(i) * side + tile_column(i);
        corner[at] = sums_[tile / tiles][tile % tiles].values[i];
      }
    }
  }

 private:
  using T = std::conditional_t<Type == WeightType::bfloat16, Bfloat16, Half>;

  __device__ static void add_step(TileSums& sums, const Strip& input, const Strip& weight) {
    if constexpr (is_quantized(Type)) {
      multiply_scaled_strips<T>(sums, weight, input);
    } else if constexpr (Kind == Method::converting_tile && !is_bfloat16<T>) {
      multiply_scaled_strips<T>(sums, input, weight);
    } else {
      multiply_strips<T>(sums, input, weight);
    }
  }

  TileSums sums_[tiles][tiles] = {};
};

template <Method Kind, WeightType Type>
__global__ void __launch_bounds__(max_patch_threads(Kind), resident_blocks(Kind, Type))
    tiles_kernel(const PatchArgs args) {
  using Tiles = PatchTiles<Kind, Type>;
  using Input = typename Tiles::Input;
  if (patch_index() >= args.patches) return;
  const Patch<Tiles::side, Tiles::side> patch(args);
  const auto load_weight = [&](int row, int cell) {
    return load_cell<Type>(args.weight, patch.weight_row(row), cell);
  };
  // No block has more warps than the depth has passes.
  int first = warp_index() * pass_cells;
  Pass<Cell<Type>, Tiles::tiles> next;
  next.fetch(first, load_weight);
  const Ending ending = patch.ending_of(threadIdx.x);
  share_levels(Type);
  Tiles sums;
  const int end = args.weight.depth / cell_inputs;
#pragma unroll 1
  do {
    Pass<Input, Tiles::tiles> inputs;
    inputs.fetch(first,
                 [&](int row, int cell) { return patch.template input_row<Input>(row)[cell]; });
    const Pass<Cell<Type>, Tiles::tiles> weights = next;
    first += static_cast<int>(blockDim.x) / warp_size * pass_cells;
    if (first < end) next.fetch(first, load_weight);
    sums.add(inputs, weights);
  } while (first < end);
  sums.write(patch.sums_of_warp(warp_index()));
  patch.store(ending);
}

template <Method Kind, WeightType Type>
Registered registered() {
  if constexpr (Kind >= Method::converting_tile) {
    return Registered(tiles_kernel<Kind, Type>, patch_variant(Kind, Type));
  } else {
    return Registered(rows_kernel<Kind, Type>, patch_variant(Kind, Type));
  }
}

const Registered kernels[] = {
    registered<Method::one_row, WeightType::float32>(),
    registered<Method::one_row, WeightType::float16>(),
    registered<Method::one_row, WeightType::bfloat16>(),
    registered<Method::one_row, WeightType::int16>(),
    registered<Method::one_row, WeightType::int8>(),
    registered<Method::one_row, WeightType::int4>(),
    registered<Method::four_rows, WeightType::float32>(),
    registered<Method::four_rows, WeightType::float16>(),
    registered<Method::four_rows, WeightType::bfloat16>(),
    registered<Method::converting_tile, WeightType::float16>(),
    registered<Method::converting_tile, WeightType::bfloat16>(),
    registered<Method::one_tile, WeightType::int8>(),
    registered<Method::one_tile, WeightType::int4>(),
    registered<Method::four_tiles, WeightType::float16>(),
    registered<Method::four_tiles, WeightType::bfloat16>(),
    registered<Method::four_tiles, WeightType::int8>(),
    registered<Method::four_tiles, WeightType::int4>(),
};

}  // namespace
}  // namespace treadle::gpu::products
