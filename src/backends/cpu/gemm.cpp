// A block of the right side is packed into the second-level cache, and strips of the left side run
// along it. The left side is read in place, unless it is transposed. Threads take separate parts of
// the output and pack for themselves, so they never wait for each other.

#include "backends/cpu/gemm.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/isa.h"
#include "core/arithmetic.h"
#include "core/storage.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

// The depth is cut into nearly equal blocks, whose sums are added in order. So unlike the other
// limits, these two decide a result's bits.
constexpr int64_t max_block_depth = 384;
constexpr int64_t depth_unit = 8;
constexpr int64_t max_block_bytes = int64_t{192} << 10;
// The left side is prefetched, and copied if it is transposed, this many rows at a time.
constexpr int64_t band_rows = int64_t{8} * strip_rows;
// In multiplications: the least that is worth another thread, and enough to hide a task's packing.
constexpr int64_t min_task_work = int64_t{1} << 16;
constexpr int64_t ample_task_work = int64_t{1} << 26;

template <class T>
struct Scratch {
  alignas(line_bytes) T panels[max_block_bytes / sizeof(T)];
  alignas(line_bytes) T band[band_rows * max_block_depth];
};

// Each thread keeps its own, which then stays in its core's cache.
template <class T>
Scratch<T>& scratch() {
  thread_local const auto memory = std::make_unique_for_overwrite<Scratch<T>>();
  return *memory;
}

template <class T>
const GeneralKernel<T>& active_kernel() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return active_isa().general->float32;
  } else {
    return active_isa().general->float64;
  }
}

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// Piece `index` of `count` nearly equal ones, which start at multiples of `unit` from the first.
Range piece_of(Range whole, int64_t unit, int64_t index, int64_t count) {
  if (count == 1) return whole;
  const int64_t units = divide_up(whole.size(), unit);
  return {whole.begin + units * index / count * unit,
          std::min(whole.begin + units * (index + 1) / count * unit, whole.end)};
}

template <class T>
Lookahead lookahead_of(const StridedMatrix<T>& matrix, Range rows, Range columns) {
  if (matrix.data == nullptr || rows.size() == 0 || columns.size() == 0) return {};
  constexpr int64_t bytes = sizeof(T);
  const auto* first = reinterpret_cast<const std::byte*>(
      matrix.data + rows.begin * matrix.row_stride + columns.begin * matrix.column_stride);
  if (matrix.column_stride == 1) {
    return {first, rows.size(), columns.size() * bytes, matrix.row_stride * bytes};
  }
  if (matrix.row_stride != 1) return {};
  return {first, columns.size(), rows.size() * bytes, matrix.column_stride * bytes};
}

// A part of the right side.
struct Block {
  Range steps;
  Range columns;
};

template <class T>
class Multiplier {
 public:
  explicit Multiplier(const Gemm<T>& product) : product_(product) {}

  void run(Range rows, Range columns) const {
    const int64_t depth = std::max<int64_t>(product_.depth, 1);
    const int64_t down = divide_up(depth, max_block_depth);
    const int64_t most_panels =
        max_block_bytes / line_bytes / round_up(divide_up(depth, down), depth_unit);
    const int64_t across = divide_up(divide_up(columns.size(), width), most_panels);
    const auto block_at = [&](int64_t index) -> Block {
      if (index == down * across) return {};
      return {piece_of({0, product_.depth}, depth_unit, index % down, down),
              piece_of(columns, width, index / down, across)};
    };
    for (int64_t index = 0; index < down * across; ++index) {
      multiply(rows, block_at(index), block_at(index + 1));
    }
  }

 private:
  static constexpr int64_t width = panel_columns<T>;

  void multiply(Range rows, const Block& block, const Block& next) const {
    const auto& [steps, columns] = block;
    const bool first = steps.begin == 0;
    Strip<T> strip{.depth = steps.size(),
                   .columns = columns.size(),
                   .output_stride = product_.output_stride,
                   .bias = first && product_.bias ? product_.bias + columns.begin : nullptr,
                   .accumulate = product_.accumulate || !first};
    find_panels(rows.size(), steps, columns, strip);
    strip.next_right = lookahead_of(product_.right, next.steps, next.columns);
    const StridedMatrix<T>& left = product_.left;
    const bool copies =
        left.row_stride == 1 && left.column_stride != 1 && strip.columns > 2 * width;
    for (int64_t band = rows.begin; band < rows.end; band += band_rows) {
      const int64_t count = std::min(band_rows, rows.end - band);
      const bool last = band + count == rows.end;
      const int64_t following = last ? rows.begin : band + count;
      strip.next_left = lookahead_of(left, {following, std::min(following + band_rows, rows.end)},
                                     last ? next.steps : steps);
      const T* from = left.data + band * left.row_stride + steps.begin * left.column_stride;
      const int64_t copied = copies ? copy_band(from, count, strip.depth) : 0;
      for (int64_t row = 0; row < count; row += strip_rows) {
        strip.rows = std::min<int64_t>(strip_rows, count - row);
        strip.left =
            row < copied ? scratch_.band + row * strip.depth : from + row * left.row_stride;
        strip.left_row_stride = left.row_stride;
        strip.left_depth_stride = row < copied ? strip_rows : left.column_stride;
        strip.output = product_.output + (band + row) * product_.output_stride + columns.begin;
        kernel_.multiply(strip);
      }
    }
  }

  void find_panels(int64_t rows, Range steps, Range columns, Strip<T>& strip) const {
    strip.panel_depth_stride = width;
    if (product_.packed_right != nullptr) {
      strip.panel_stride = product_.depth * width;
      strip.panels =
          product_.packed_right->panels() + columns.begin * product_.depth + steps.begin * width;
      return;
    }
    const StridedMatrix<T>& right = product_.right;
    const T* from =
        right.data + steps.begin * right.row_stride + columns.begin * right.column_stride;
    // A lone strip reads each value once, so a copy would gain nothing.
    if (rows <= strip_rows && right.column_stride == 1 && columns.size() % width == 0) {
      strip.panels = from;
      strip.panel_stride = width;
      strip.panel_depth_stride = right.row_stride;
      return;
    }
    kernel_.pack({steps.size(), columns.size(), from, right.row_stride, right.column_stride,
                  scratch_.panels});
    strip.panels = scratch_.panels;
    strip.panel_stride = steps.size() * width;
  }

  // Copies the whole strips among `rows` as [strip][depth][strip_rows], and counts their rows.
  int64_t copy_band(const T* from, int64_t rows, int64_t depth) const {
    const int64_t whole = rows / strip_rows * strip_rows;
    const int64_t stride = product_.left.column_stride;
    T* to = scratch_.band;
    for (int64_t step = 0; step < depth; ++step, from += stride, to += strip_rows) {
      for (int64_t row = 0; row < whole; row += width) __builtin_prefetch(from + 12 * stride + row);
      for (int64_t row = 0; row < whole; row += strip_rows) {
        std::memcpy(to + row * depth, from + row, strip_rows * sizeof(T));
      }
    }
    return whole;
  }

  const Gemm<T>& product_;
  const GeneralKernel<T>& kernel_ = active_kernel<T>();
  Scratch<T>& scratch_ = scratch<T>();
};

// A lone column would leave most of each vector idle, so it becomes a lone row where it can.
template <class T>
Gemm<T> widest_form(const Gemm<T>& product) {
  if (product.columns != 1 || product.output_stride != 1 || product.bias || product.packed_right) {
    return product;
  }
  Gemm<T> turned = product;
  std::swap(turned.rows, turned.columns);
  turned.left = {product.right.data, product.right.column_stride, product.right.row_stride};
  turned.right = {product.left.data, product.left.column_stride, product.left.row_stride};
  return turned;
}

// How many ways a product's rows and columns are cut.
struct Grid {
  int64_t down = 1;
  int64_t across = 1;
};

// Each cut of the rows has the right side packed again, and each of the columns has the left side
// read again, which costs less.
template <class T>
Grid grid_for(const Gemm<T>& product, int64_t tasks) {
  const int64_t strips = divide_up(product.rows, strip_rows);
  const int64_t panels = divide_up(product.columns, panel_columns<T>);
  Grid grid;
  while (grid.down * grid.across < tasks) {
    const bool wide = 2 * product.columns / grid.across >= product.rows / grid.down;
    const bool even = panels % (2 * grid.across) == 0 || panels >= 8 * grid.across;
    const bool rows_left = 2 * grid.down <= strips;
    if (2 * grid.across <= panels && ((wide && even) || !rows_left)) {
      grid.across *= 2;
    } else if (rows_left) {
      grid.down *= 2;
    } else {
      break;
    }
  }
  return grid;
}

}  // namespace

template <class T>
PackedRight<T>::PackedRight(StridedMatrix<T> right, int64_t depth, int64_t columns)
    : memory_(Storage::allocate(divide_up(columns, panel_columns<T>) * depth * line_bytes)) {
  active_kernel<T>().pack({depth, columns, right.data, right.row_stride, right.column_stride,
                           reinterpret_cast<T*>(memory_->data())});
}

template <class T>
const T* PackedRight<T>::panels() const {
  return reinterpret_cast<const T*>(memory_->data());
}

template <class T>
void gemm(const Gemm<T>& product) {
  if (product.rows == 0 || product.columns == 0) return;
  const Gemm<T> form = widest_form(product);
  Multiplier(form).run({0, form.rows}, {0, form.columns});
}

template <class T>
void parallel_gemm(const Gemm<T>& product) {
  parallel_gemm<T>(1, [&](int64_t) { return product; });
}

template <class T>
void parallel_gemm(int64_t count, FunctionRef<Gemm<T>(int64_t)> product_at) {
  if (count == 0) return;
  const Gemm<T> first = widest_form(product_at(0));
  if (first.rows == 0 || first.columns == 0) return;
  const int64_t work = std::max<int64_t>(first.rows, strip_rows) * (first.depth + 8) *
                       round_up(first.columns, panel_columns<T>);
  // Large products get several tasks for each thread, in case one falls behind.
  const int64_t threads = thread_count();
  const int64_t each =
      threads == 1 ? 1 : std::clamp<int64_t>(work / threads / ample_task_work, 1, 4);
  const Grid grid =
      grid_for(first, std::min(divide_up(threads * each, count), work / min_task_work));
  const int64_t parts = grid.down * grid.across;
  parallel_ranges(count * parts, min_task_work / work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Gemm<T> form = count == 1 ? first : widest_form(product_at(task / parts));
      const int64_t part = task % parts;
      Multiplier(form).run(
          piece_of({0, form.rows}, strip_rows, part / grid.across, grid.down),
          piece_of({0, form.columns}, panel_columns<T>, part % grid.across, grid.across));
    }
  });
}

template class PackedRight<float>;
template class PackedRight<double>;
template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);
template void parallel_gemm(const Gemm<float>&);
template void parallel_gemm(const Gemm<double>&);
template void parallel_gemm(int64_t, FunctionRef<Gemm<float>(int64_t)>);
template void parallel_gemm(int64_t, FunctionRef<Gemm<double>(int64_t)>);

}  // namespace treadle::cpu
