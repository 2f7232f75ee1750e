#pragma once

// Takes one tile of a nest through the steps of a schedule.

#include <algorithm>
#include <cstring>

#include "backends/cpu/programs/folds.h"
#include "backends/cpu/programs/move.h"
#include "backends/cpu/programs/nest.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle::cpu::programs {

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
inline void share_out(const Run& run, int64_t items, int64_t tiles,
                      FunctionRef<void(int64_t begin, int64_t end)> work) {
  constexpr int64_t task_cost = 1 << 16;  // the work that is worth a thread, in additions
  const Schedule& schedule = run.schedule;
  const int64_t tile = run.nest.loops[0].tile * run.nest.loops[1].tile;
  const int64_t cost = items * tiles * tile * (schedule.cost + schedule.loads.size() + 1);
  const int64_t tasks = std::min(items, cost / task_cost);
  if (tasks < 2) return work(0, items);
  const int64_t threads = std::min<int64_t>(thread_count(), tasks);
  parallel_ranges(items, divide_up(items, tasks - tasks % threads), work);
}

}  // namespace treadle::cpu::programs
