// The recursions over the lattice. The cells of a diagonal fill the vectors, and an utterance's two
// directions are tasks of their own.

#include <algorithm>
#include <vector>

#include "backends/cpu/transducer/kernels.h"
#include "backends/cpu/vector/transducer_math.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

using namespace transducer;

constexpr int64_t cells_per_task = 1024;

template <bool Forward>
void sweep_paths(const Paths paths, double* values) {
  struct Place {
    int64_t label;
    int64_t cell;
  };
  const int64_t ways = paths.lattices.arc_count;
  const int64_t longest = std::min(paths.own.frames, paths.own.labels + 1);
  std::vector<Place> places(longest);
  std::vector<double> terms(ways * longest);
  const int64_t diagonals = paths.diagonal_count();
  for (int64_t step = 0; step < diagonals; ++step) {
    const int64_t sum = Forward ? step : diagonals - 1 - step;
    const auto [first, last] = paths.diagonal(sum);
    int64_t count = 0;
    for (int64_t label = first; label <= last; ++label) {
      const int64_t cell = paths.lattices.index_of(paths.own, sum - label, label);
      if (cell != none) places[count++] = {label, cell};
    }
    for (int64_t way = 0; way < ways; ++way) {
      for (int64_t i = 0; i < count; ++i) {
        const auto [label, cell] = places[i];
        terms[way * count + i] = Forward ? paths.arriving(way, sum - label, label, values)
                                         : paths.leaving(way, sum - label, label, cell, values);
      }
    }
    log_sum_exp(terms.data(), ways, std::span(terms).first(count));
    for (int64_t i = 0; i < count; ++i) values[places[i].cell] = terms[i];
  }
}

void weigh(const SweepArgs& args, int64_t begin, int64_t end) {
  const Lattices& lattices = args.lattices;
  const int64_t ways = lattices.arc_count;
  const std::span weights(args.weights + begin * ways, (end - begin) * ways);
  for (int64_t row = begin; row < end; ++row) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    const Paths paths = args.paths_of(cell.utterance);
    for (int64_t way = 0; way < ways; ++way) {
      args.weights[row * ways + way] =
          cell.index == none ? impossible : paths.share(way, cell, args.alphas, args.betas);
    }
  }
  shifted_exp(weights, 0, 1, weights.data());
  for (int64_t way = 0; way < ways && args.label_factor != 1; ++way) {
    if (lattices.arcs[way].blank != none) continue;
    for (size_t at = way; at < weights.size(); at += ways) weights[at] *= args.label_factor;
  }
}

}  // namespace

void CpuTransducerKernels::sweep(const SweepArgs& args) const {
  const int64_t directions = args.weights == nullptr ? 1 : 2;
  parallel_for(args.lattices.utterance_count * directions, [&](int64_t task) {
    const Paths paths = args.paths_of(task / directions);
    if (task % directions == 1) return sweep_paths<true>(paths, args.alphas);
    sweep_paths<false>(paths, args.betas);
    args.losses[task / directions] = 0 - paths.total(args.betas);
  });
  if (args.weights == nullptr) return;
  parallel_ranges(args.lattices.cell_count, cells_per_task,
                  [&](int64_t begin, int64_t end) { weigh(args, begin, end); });
}

}  // namespace treadle::cpu
