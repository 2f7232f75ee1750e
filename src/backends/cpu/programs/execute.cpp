// Runs a schedule over a nest, a tile at a time.

#include "backends/cpu/programs/execute.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/programs/folds.h"
#include "backends/cpu/programs/move.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle::cpu::programs {
namespace {

// The work that is worth a thread, in additions.
constexpr int64_t task_cost = 1 << 16;
// A reduction with few results is cut into up to this many parts, whatever the number of threads.
constexpr int64_t max_parts = 64;
constexpr int64_t min_part_elements = 1 << 15;

// Computes the values that are the same everywhere, each as one granule.
class Uniforms {
 public:
  Uniforms(const Schedule& schedule, Inputs inputs) {
    for (const Constant& constant : schedule.constants) {
      const auto word = static_cast<uint32_t>(constant.bits);
      const int bytes = schedule.values[constant.value].bytes;
      spread(constant.value, bytes == 4 ? static_cast<const void*>(&word) : &constant.bits, bytes);
    }
    for (const Load& load : schedule.uniform_loads) {
      spread(load.value, inputs[load.input].data(), schedule.values[load.value].bytes);
    }
    for (const Step& step : schedule.uniform_steps) {
      streams_[step.result] = {cells_[step.result], 0};
      step.kernel(step, streams_, 1);
      spread(step.result, cells_[step.result], schedule.values[step.result].bytes);
    }
  }

  Stream operator[](int value) const { return streams_[value]; }

 private:
  template <class T>
  static void spread_as(const void* element, std::byte* cell) {
    using Piece [[gnu::vector_size(16)]] = T;
    T value;
    std::memcpy(&value, element, sizeof value);
    const Piece piece = Piece{} + value;
#pragma GCC unroll 8
    for (size_t at = 0; at < granule * sizeof(T); at += sizeof piece) {
      std::memcpy(cell + at, &piece, sizeof piece);
    }
  }

  void spread(int value, const void* element, int bytes) {
    std::byte* cell = cells_[value];
    streams_[value] = {cell, 0};
    if (bytes == 4) return spread_as<uint32_t>(element, cell);
    if (bytes == 8) return spread_as<uint64_t>(element, cell);
    if (bytes == 2) return spread_as<uint16_t>(element, cell);
    spread_as<uint8_t>(element, cell);
  }

  alignas(64) std::byte cells_[max_values][granule * 8];
  Stream streams_[max_values];
};

// What the threads of one run share.
struct Run {
  Run(const Schedule& run_schedule, const Nest& run_nest, Inputs inputs, Outputs outputs)
      : schedule(run_schedule), nest(run_nest), uniforms(run_schedule, inputs) {
    const int loads = schedule.loads.size();
    for (size_t output = 0; output < outputs.size(); ++output) {
      addresses[loads + output] = outputs[output].data();
    }
    for (int load = 0; load < loads; ++load) {
      addresses[load] = inputs[schedule.loads[load].input].data();
      for (int store = 0; store < schedule.stores.size(); ++store) {
        if (addresses[load] == addresses[loads + store] &&
            schedule.values[schedule.stores[store]].computed_at <
                schedule.values[schedule.loads[load].value].last_use) {
          overwritten_early |= 1U << load;
        }
      }
    }
  }

  const Schedule& schedule;
  const Nest& nest;
  Uniforms uniforms;
  std::byte* addresses[max_operands];
  uint32_t overwritten_early = 0;  // a bit for each load that must therefore be copied
};

// One thread's buffers. Steps read and write operands in place where those are dense over a tile
// of whole granules, and otherwise through their slots.
class TileRunner {
 public:
  explicit TileRunner(const Run& run) : run_(run), schedule_(run.schedule), nest_(run.nest) {
    for (int value = 0; value < schedule_.values.size(); ++value) {
      streams_[value] =
          schedule_.values[value].uniform ? run.uniforms[value] : Stream{slot(value), -1};
    }
    std::fill_n(gathered_, schedule_.loads.size(), Gathered{});
    if (schedule_.reduced >= 0 && schedule_.values[schedule_.reduced].uniform) {
      const int64_t bytes = schedule_.values[schedule_.reduced].bytes;
      move_elements({streams_[schedule_.reduced].data, 0, 0}, {slot(schedule_.reduced), 0, bytes},
                    1, nest_.loops[0].tile * nest_.loops[1].tile, bytes);
    }
  }

  void run(const Position& position) {
    columns_ = nest_.extent(0, position);
    rows_ = nest_.extent(1, position);
    const int loads = schedule_.loads.size();
    for (int index = 0; index < loads; ++index) load(index, grid(index, position));
    Grid targets[Program::max_outputs];
    for (int store = 0; store < schedule_.stores.size(); ++store) {
      targets[store] = grid(loads + store, position);
      aim(schedule_.stores[store], targets[store]);
    }
    for (const Step& step : schedule_.steps) step.kernel(step, streams_, rows_ * columns_);
    for (int store = 0; store < schedule_.stores.size(); ++store) {
      const Value& value = schedule_.values[schedule_.stores[store]];
      std::byte* from = streams_[schedule_.stores[store]].data;
      if (from == targets[store].data) continue;
      move_elements(dense(from, value.uniform ? 0 : value.bytes), targets[store], rows_, columns_,
                    value.bytes);
    }
  }

  // Adds the last tile to its totals, which are dense over the tile's sides that aren't reduced.
  void fold(const Folds& folds, std::byte* totals) {
    const int value = schedule_.reduced;
    const std::byte* tile = schedule_.values[value].uniform ? slot(value) : streams_[value].data;
    const Fold function = nest_.loops[0].reduced ? folds.each_row : folds.each_column;
    if (nest_.loops[0].reduced == nest_.loops[1].reduced) {
      function(tile, 1, rows_ * columns_, totals);
    } else {
      function(tile, rows_, columns_, totals);
    }
  }

 private:
  // What a load's slot holds.
  struct Gathered {
    const std::byte* source;
    int64_t rows;
    int64_t columns;

    bool operator==(const Gathered&) const = default;
  };

  std::byte* slot(int value) { return scratch_ + schedule_.values[value].slot * nest_.slot_stride; }

  Grid grid(int operand, const Position& position) const {
    return {run_.addresses[operand] + nest_.offset(operand, position),
            nest_.loops[1].strides[operand], nest_.loops[0].strides[operand]};
  }

  Grid dense(std::byte* data, int64_t bytes) const { return {data, columns_ * bytes, bytes}; }

  bool usable_in_place(Grid grid, int64_t bytes) const {
    return grid.column_stride == bytes && (rows_ == 1 || grid.row_stride == columns_ * bytes) &&
           rows_ * columns_ % granule == 0 &&
           (reinterpret_cast<uintptr_t>(grid.data) & (bytes - 1)) == 0;
  }

  void load(int index, Grid source) {
    const int value = schedule_.loads[index].value;
    const int64_t bytes = schedule_.values[value].bytes;
    if (usable_in_place(source, bytes) && (run_.overwritten_early >> index & 1) == 0) {
      streams_[value].data = source.data;
      return;
    }
    std::byte* buffer = slot(value);
    streams_[value].data = buffer;
    const Gathered wanted{source.data, rows_, columns_};
    if (gathered_[index] == wanted) return;
    gathered_[index] = wanted;
    // Stale bits in the padding could be subnormal numbers, which are slow.
    if (const int64_t count = rows_ * columns_; count % granule != 0) {
      std::byte* last = buffer + (count - count % granule) * bytes;
      std::memset(last, 0, granule * 4);  // slots have room for that, whatever they hold
      if (bytes == 8) std::memset(last + granule * 4, 0, granule * 4);
    }
    move_elements(source, dense(buffer, bytes), rows_, columns_, bytes);
  }

  // Lets the step that computes a stored value write it straight to an output.
  void aim(int value, Grid target) {
    const Value& facts = schedule_.values[value];
    if (facts.computed_at == never) return;
    streams_[value].data = usable_in_place(target, facts.bytes) ? target.data : slot(value);
  }

  const Run& run_;
  const Schedule& schedule_;
  const Nest& nest_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  Gathered gathered_[Program::max_inputs];
  Stream streams_[max_values];
  alignas(64) std::byte scratch_[scratch_bytes];
};

// Calls `work` on ranges of items, each of `tiles` tiles.
void share_out(const Run& run, int64_t items, int64_t tiles,
               FunctionRef<void(int64_t begin, int64_t end)> work) {
  const Schedule& schedule = run.schedule;
  const int64_t tile = run.nest.loops[0].tile * run.nest.loops[1].tile;
  const int64_t cost = items * tiles * tile * (schedule.cost + schedule.loads.size() + 1);
  const int64_t tasks = std::min(items, cost / task_cost);
  if (tasks < 2) return work(0, items);
  const int64_t threads = std::min<int64_t>(thread_count(), tasks);
  parallel_ranges(items, divide_up(items, tasks - tasks % threads), work);
}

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

void execute_once(const Schedule& schedule, Inputs inputs, Outputs outputs) {
  const Uniforms uniforms(schedule, inputs);
  for (int output = 0; output < schedule.stores.size(); ++output) {
    const int value = schedule.stores[output];
    move_elements({uniforms[value].data, 0, 0}, {outputs[output].data(), 0, 0}, 1, 1,
                  schedule.values[value].bytes);
  }
}

void execute(const Schedule& schedule, const Nest& nest, Reduction reduction, Inputs inputs,
             Outputs outputs) {
  const Run run(schedule, nest, inputs, outputs);
  if (reduction != Reduction::none) return Reducer(run, reduction, outputs.back().dtype()).run();
  share_out(run, nest.kept_tiles, 1, [&](int64_t begin, int64_t end) {
    TileRunner runner(run);
    Position position{};
    for (int64_t tile = begin; tile < end; ++tile) {
      nest.seek(false, tile, position);
      runner.run(position);
    }
  });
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
