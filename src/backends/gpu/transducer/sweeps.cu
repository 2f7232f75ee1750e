// The recursions over the lattice. A block's threads share each diagonal, however long it is.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/transducer/args.h"

namespace treadle::gpu::transducer {
namespace {

// log(exp(left) + exp(right)), or NaN if either is.
__device__ double log_add(double left, double right) {
  if (left == impossible) return right;
  if (right == impossible) return left;
  return fmax(left, right) + log1p(exp(-fabs(left - right)));
}

__global__ void __launch_bounds__(sweep_threads) sweep(const Sweep args) {
  const Paths paths = args.paths_of(blockIdx.x);
  const bool forward = blockIdx.y == 1;
  double* values = forward ? args.alphas : args.betas;
  const int64_t diagonals = paths.diagonal_count();
  for (int64_t step = 0; step < diagonals; ++step) {
    const int64_t sum = forward ? step : diagonals - 1 - step;
    const Diagonal diagonal = paths.diagonal(sum);
    for (int64_t label = diagonal.first_label + threadIdx.x; label <= diagonal.last_label;
         label += sweep_threads) {
      const int64_t frame = sum - label;
      const int64_t cell = paths.lattices.index_of(paths.own, frame, label);
      if (cell == none) continue;
      double total = impossible;
      for (int64_t way = 0; way < paths.lattices.arc_count; ++way) {
        total = log_add(total, forward ? paths.arriving(way, frame, label, values)
                                       : paths.leaving(way, frame, label, cell, values));
      }
      values[cell] = total;
    }
    __syncthreads();
  }
  if (!forward && threadIdx.x == 0) args.losses[blockIdx.x] = 0 - paths.total(values);
}

__global__ void __launch_bounds__(256) weigh(const Weigh args) {
  const Lattices& lattices = args.lattices;
  for (int64_t row = first_item(); row < lattices.cell_count; row += item_step()) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    const Paths paths = args.paths_of(cell.utterance);
    for (int64_t way = 0; way < lattices.arc_count; ++way) {
      const double factor = lattices.arcs[way].blank == none ? args.label_factor : 1;
      args.weights[row * lattices.arc_count + way] =
          cell.index == none ? 0 : exp(paths.share(way, cell, args.alphas, args.betas)) * factor;
    }
  }
}

const Registered sweeps(sweep);
const Registered weighs(weigh);

}  // namespace
}  // namespace treadle::gpu::transducer
