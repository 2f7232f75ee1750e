#include "backends/cpu/programs/reduce.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace treadle::cpu::programs {
namespace {

// A reduction with few results is cut into up to this many parts, whatever the number of threads.
constexpr int64_t max_parts = 64;
constexpr int64_t min_part_elements = 1 << 15;

// Totals, with room for the padding that a step touches.
struct Totals {
  void clear(int64_t count, uint64_t empty) {
    const Grid element{reinterpret_cast<std::byte*>(&empty), 0, 0};
    move_elements(element, {data, 0, 8}, 1, round_up(count, granule), 8);
  }

  // Converts them to `dtype`, and writes them.
  void store(DType dtype, Grid target, int64_t rows, int64_t columns) {
    alignas(64) std::byte spare[sizeof data];
    Stream streams[] = {{data, -1}, {spare, -1}};
    const auto convert = [&](Kernel kernel) {
      kernel({kernel, 1, {}}, streams, rows * columns);
      std::swap(streams[0], streams[1]);
    };
    const DType lanes = lane_type(dtype);
    if (lanes == DType::float32) {
      convert(dtype == lanes ? plain_conversion(DType::float64, lanes) : plain_rounding_to_odd());
    }
    if (dtype != lanes) {
      convert(lanes == DType::float32 ? vector_narrowing(dtype) : plain_wrapping(dtype));
    }
    const int64_t bytes = size_of(dtype);
    move_elements({streams[0].data, columns * bytes, bytes}, target, rows, columns, bytes);
  }

  alignas(64) std::byte data[max_tile * 8];
};

// Each tile of results is folded in parts, which are then joined in order.
class Reducer {
 public:
  Reducer(const Run& run, Reduction reduction, DType dtype)
      : run_(run),
        nest_(run.nest),
        reduction_(reduction),
        dtype_(dtype),
        folds_(folds_for(reduction, lane_type(dtype))),
        empty_(empty_total(reduction, dtype)) {
    const Loop& columns = nest_.loops[0];
    const Loop& rows = nest_.loops[1];
    width_ = (columns.reduced ? 1 : columns.tile) * (rows.reduced ? 1 : rows.tile);
    const int64_t worthwhile = nest_.reduced_tiles * columns.tile * rows.tile / min_part_elements;
    parts_ = std::clamp<int64_t>(max_parts / nest_.kept_tiles, 1, std::max<int64_t>(worthwhile, 1));
    if (parts_ > 1) partials_.resize(nest_.kept_tiles * parts_ * width_ * 8);
  }

  void run() {
    share_out(run_, nest_.kept_tiles * parts_, nest_.reduced_tiles / parts_,
              [&](int64_t begin, int64_t end) { fold_items(begin, end); });
    if (parts_ > 1) join_parts();
  }

 private:
  void fold_items(int64_t begin, int64_t end) {
    TileRunner runner(run_);
    Totals totals;
    Position position{};
    const int64_t share = nest_.reduced_tiles / parts_;
    const int64_t longer = nest_.reduced_tiles % parts_;
    const auto first_tile = [&](int64_t part) { return part * share + std::min(part, longer); };
    for (int64_t item = begin; item < end; ++item) {
      const int64_t part = item % parts_;
      nest_.seek(false, item / parts_, position);
      totals.clear(width_, empty_);
      for (int64_t tile = first_tile(part); tile < first_tile(part + 1); ++tile) {
        nest_.seek(true, tile, position);
        runner.run(position);
        runner.fold(folds_, totals.data);
      }
      if (parts_ == 1) {
        store(totals, position);
      } else {
        std::memcpy(&partials_[item * width_ * 8], totals.data, width_ * 8);
      }
    }
  }

  void join_parts() {
    const DType lanes = lane_type(dtype_);
    const Fold join =
        folds_for(reduction_, is_floating(lanes) ? DType::float64 : lanes).each_column;
    Totals totals;
    Position position{};
    for (int64_t tile = 0; tile < nest_.kept_tiles; ++tile) {
      nest_.seek(false, tile, position);
      totals.clear(width_, empty_);
      join(&partials_[tile * parts_ * width_ * 8], parts_, width_, totals.data);
      store(totals, position);
    }
  }

  void store(Totals& totals, const Position& position) const {
    const int operand = run_.schedule.loads.size() + run_.schedule.stores.size();
    const auto extent = [&](int loop) {
      return nest_.loops[loop].reduced ? 1 : nest_.extent(loop, position);
    };
    const Grid target{run_.addresses[operand] + nest_.offset(operand, position),
                      nest_.loops[1].strides[operand], nest_.loops[0].strides[operand]};
    totals.store(dtype_, target, extent(1), extent(0));
  }

  const Run& run_;
  const Nest& nest_;
  Reduction reduction_;
  DType dtype_;
  Folds folds_;
  uint64_t empty_;
  int64_t width_;  // totals in a tile
  int64_t parts_;
  std::vector<std::byte> partials_;  // [kept tile][part][width]
};

}  // namespace

void reduce(const Run& run, Reduction reduction, DType dtype) {
  Reducer(run, reduction, dtype).run();
}

void fill_with_empty_total(Reduction reduction, const Tensor& output) {
  if (output.element_count() == 0) return;
  Totals totals;
  totals.clear(1, empty_total(reduction, output.dtype()));
  std::byte element[8];
  totals.store(output.dtype(), {element, 0, 0}, 1, 1);
  const int64_t bytes = size_of(output.dtype());
  move_elements({element, 0, 0}, {output.data(), 0, bytes}, 1, output.element_count(), bytes);
}

}  // namespace treadle::cpu::programs
