// General products, for the layouts, types and devices that the vendor's library doesn't take.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/products/cell_tiles.cuh"

namespace treadle::gpu::products {
namespace {

template <class T>
struct Operands {
  const T* left;
  const T* right;
};

template <class T>
__device__ Operands<T> operands_of(const MatmulArgs& args, int64_t batch) {
  Operands<T> operands{static_cast<const T*>(args.left.data),
                       static_cast<const T*>(args.right.data)};
#pragma unroll
  for (int axis = 0; axis < max_batch_axes; ++axis) {
    if (axis >= args.axis_count) break;
    const int64_t outer = batch / args.axes[axis].size;
    const int64_t index = batch - outer * args.axes[axis].size;
    operands.left += index * args.axes[axis].left_stride;
    operands.right += index * args.axes[axis].right_stride;
    batch = outer;
  }
  return operands;
}

template <class T>
__device__ void store_sum(const MatmulArgs& args, int64_t batch, int64_t row, int64_t column,
                          T sum) {
  if (row >= args.rows || column >= args.columns) return;
  if (args.bias != nullptr) sum += static_cast<const T*>(args.bias)[column];
  if (args.addend != nullptr)
    sum += static_cast<const T*>(args.addend)[row * args.addend_stride + column];
  static_cast<T*>(args.output)[(batch * args.rows + row) * args.output_stride + column] = sum;
}

// For matrices that would leave most of a square empty.
template <class T>
__global__ void __launch_bounds__(matmul_threads) dots_kernel(const MatmulArgs args) {
  const int64_t outputs = args.batches * args.rows * args.columns;
  const int lanes = args.dot_lanes;
  const int part = lane_index() % lanes;
  for (int64_t first = first_item() - lane_index(); first < outputs * lanes; first += item_step()) {
    const int64_t output = (first + lane_index()) / lanes;
    const int64_t column = output % args.columns;
    const int64_t row = output / args.columns % args.rows;
    const int64_t batch = output / args.columns / args.rows;
    T sum = 0;
    if (output < outputs) {
      const Operands<T> operands = operands_of<T>(args, batch);
      for (int64_t k = part; k < args.depth; k += lanes) {
        sum += operands.left[row * args.left.stride + k * args.left.depth_stride] *
               operands.right[column * args.right.stride + k * args.right.depth_stride];
      }
    }
    for (int mask = lanes / 2; mask > 0; mask /= 2) sum += shuffle_xor(sum, mask);
    if (output < outputs && part == 0) store_sum(args, batch, row, column, sum);
  }
}

constexpr int square_side = matmul_side(DType::float32);
constexpr int square_depth = 16;
// A thread has this many rows and columns, and moves as many elements of each operand.
constexpr int thread_side = 4;
static_assert(square_side * square_side == matmul_threads * thread_side * thread_side &&
              square_side * square_depth == matmul_threads * thread_side);

template <class T>
struct alignas(16) Slab {
  T values[square_depth][square_side + thread_side];
};

// A thread's share of an operand's slab, on its way to shared memory. Neighbouring threads take
// neighbours in memory, whichever way the operand lies.
template <class T>
class SlabShare {
 public:
  __device__ SlabShare(const Lines& lines, const T* data, int64_t first_line, int64_t line_count)
      : lines_(lines), data_(data + first_line * lines.stride), left_(line_count - first_line) {}

  __device__ void fetch(int64_t first, int64_t depth) {
#pragma unroll
    for (int i = 0; i < thread_side; ++i) {
      const int64_t k = first + step_of(i);
      const bool inside = line_of(i) < left_ && k < depth;
      values_[i] = inside ? data_[line_of(i) * lines_.stride + k * lines_.depth_stride] : T{0};
    }
  }

  __device__ void put(Slab<T>& slab) const {
#pragma unroll
    for (int i = 0; i < thread_side; ++i) slab.values[step_of(i)][line_of(i)] = values_[i];
  }

 private:
  __device__ int line_of(int index) const {
    const uint32_t item = index * matmul_threads + threadIdx.x;
    return static_cast<int>(lines_.depth_stride == 1 ? item / square_depth : item % square_side);
  }
  __device__ int step_of(int index) const {
    const uint32_t item = index * matmul_threads + threadIdx.x;
    return static_cast<int>(lines_.depth_stride == 1 ? item % square_depth : item / square_side);
  }

  Lines lines_;
  const T* data_;
  int64_t left_;
  T values_[thread_side];
};

template <class T>
__device__ void multiply_square(const MatmulArgs& args, int64_t batch, int64_t first_row,
                                int64_t first_column) {
  const Operands<T> operands = operands_of<T>(args, batch);
  SlabShare<T> left(args.left, operands.left, first_row, args.rows);
  SlabShare<T> right(args.right, operands.right, first_column, args.columns);
  Slab<T>& left_slab = shared<Slab<T>, 0>();
  Slab<T>& right_slab = shared<Slab<T>, 1>();
  const int row = static_cast<int>(threadIdx.x) / (square_side / thread_side) * thread_side;
  const int column = static_cast<int>(threadIdx.x) % (square_side / thread_side) * thread_side;
  T sums[thread_side * thread_side] = {};
  // Each turn fetches a slab, and meanwhile multiplies the one before it.
  for (int64_t first = 0; first < args.depth + square_depth; first += square_depth) {
    left.fetch(first, args.depth);
    right.fetch(first, args.depth);
    if (first > 0) {
#pragma unroll 4
      for (int k = 0; k < square_depth; ++k) {
        const auto lefts = load_pack<thread_side>(&left_slab.values[k][row]);
        const auto rights = load_pack<thread_side>(&right_slab.values[k][column]);
#pragma unroll
        for (int i = 0; i < thread_side * thread_side; ++i)
          sums[i] += lefts[i / thread_side] * rights[i % thread_side];
      }
    }
    __syncthreads();
    left.put(left_slab);
    right.put(right_slab);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < thread_side * thread_side; ++i) {
    store_sum(args, batch, first_row + row + i / thread_side,
              first_column + column + i % thread_side, sums[i]);
  }
}

template <class T>
__global__ void __launch_bounds__(matmul_threads) squares_kernel(const MatmulArgs args) {
  const int64_t down = divide_up(args.rows, square_side);
  const int64_t across = divide_up(args.columns, square_side);
  for (int64_t square = blockIdx.x; square < args.batches * down * across; square += gridDim.x) {
    multiply_square<T>(args, square / down / across, square % down * square_side,
                       square / down % across * square_side);
  }
}

constexpr int tiled_side = matmul_side(DType::float16);
constexpr int slab_cells = 4;
constexpr int slab_inputs = slab_cells * cell_inputs;
constexpr int cells_per_thread = tiled_side * slab_cells / matmul_threads;
// The warps form two rows, and each has this many tiles.
constexpr int tiles_down = tiled_side / tile_size / 2;
constexpr int tiles_across = tiled_side / tile_size / (matmul_threads / warp_size / 2);

struct CellSlab {
  Words cells[tiled_side][slab_cells + 1];
};

// As SlabShare, for 16-bit operands.
class CellShare {
 public:
  __device__ CellShare(const Lines& lines, int64_t first_line, int64_t line_count) {
#pragma unroll
    for (int i = 0; i < cells_per_thread; ++i) {
      const int64_t line = first_line + line_of(i) < line_count ? first_line + line_of(i) : 0;
      sources_[i] = static_cast<const Words*>(lines.data) + line * (lines.stride / cell_inputs) +
                    threadIdx.x % slab_cells;
    }
  }

  __device__ void fetch(int64_t first) {
#pragma unroll
    for (int i = 0; i < cells_per_thread; ++i) cells_[i] = sources_[i][first / cell_inputs];
  }

  __device__ void put(CellSlab& slab) const {
#pragma unroll
    for (int i = 0; i < cells_per_thread; ++i) {
      // Word by word, or hipcc keeps the cells in memory.
      const Words cell{{cells_[i][0], cells_[i][1], cells_[i][2], cells_[i][3]}};
      slab.cells[line_of(i)][threadIdx.x % slab_cells] = cell;
    }
  }

 private:
  __device__ static uint32_t line_of(int index) {
    return (index * matmul_threads + threadIdx.x) / slab_cells;
  }

  const Words* sources_[cells_per_thread];
  Words cells_[cells_per_thread];
};

__device__ Strip strip_in(const CellSlab& slab, int first_line, int first_cell) {
  Strip strip{};
#pragma unroll
  for (int slot = 0; slot < tile_rows_per_lane; ++slot) {
    strip.cells[slot] = slab.cells[first_line + row_of_slot(slot)][first_cell + cell_in_step()];
  }
  return strip;
}

template <class T>
__global__ void __launch_bounds__(matmul_threads) tiled_kernel(const MatmulArgs args) {
  const auto down = static_cast<uint32_t>(divide_up(args.rows, tiled_side));
  const int64_t first_row = int64_t{blockIdx.x % down} * tiled_side;
  const int64_t first_column = int64_t{blockIdx.x / down} * tiled_side;
  const int row = warp_index() % 2 * tiles_down * tile_size;
  const int column = warp_index() / 2 * tiles_across * tile_size;
  CellShare left(args.left, first_row, args.rows);
  CellShare right(args.right, first_column, args.columns);
  CellSlab& left_slab = shared<CellSlab, 0>();
  CellSlab& right_slab = shared<CellSlab, 1>();
  TileSums sums[tiles_down * tiles_across] = {};
  left.fetch(0);
  right.fetch(0);
  for (int64_t next = slab_inputs; next <= args.depth; next += slab_inputs) {
    left.put(left_slab);
    right.put(right_slab);
    __syncthreads();
    if (next < args.depth) {
      left.fetch(next);
      right.fetch(next);
    }
#pragma unroll 1
    for (int cell = 0; cell < slab_cells; cell += step_cells) {
#pragma unroll
      for (int tile = 0; tile < tiles_down * tiles_across; ++tile) {
        multiply_strips<T>(sums[tile],
                           strip_in(left_slab, row + tile / tiles_across * tile_size, cell),
                           strip_in(right_slab, column + tile % tiles_across * tile_size, cell));
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int tile = 0; tile < tiles_down * tiles_across; ++tile) {
#pragma unroll
    for (int i = 0; i < tile_elements; ++i) {
      store_sum(args, 0, first_row + row + tile / tiles_across * tile_size + tile_row(i),
                first_column + column + tile % tiles_across * tile_size + tile_column(i),
                sums[tile].values[i]);
    }
  }
}

// Integers are unsigned, so that sums wrap around.
const Registered kernels[] = {
    Registered(dots_kernel<float>, matmul_variant(DType::float32, true)),
    Registered(dots_kernel<double>, matmul_variant(DType::float64, true)),
    Registered(dots_kernel<uint64_t>, matmul_variant(DType::int64, true)),
    Registered(squares_kernel<float>, matmul_variant(DType::float32)),
    Registered(squares_kernel<double>, matmul_variant(DType::float64)),
    Registered(squares_kernel<uint64_t>, matmul_variant(DType::int64)),
    Registered(tiled_kernel<Half>, matmul_variant(DType::float16)),
    Registered(tiled_kernel<Bfloat16>, matmul_variant(DType::bfloat16)),
};

}  // namespace
}  // namespace treadle::gpu::products
