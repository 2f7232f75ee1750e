// Forced alignment: the lattice's recursion with the best arc in place of the sum, on the host.

#include <algorithm>
#include <cmath>

#include "core/thread_pool.h"
#include "ops/devices.h"
#include "transducer/logits.h"
#include "transducer/sweep.h"
#include "treadle/elementwise.h"

namespace treadle::transducer {
namespace {

struct Choice {
  int64_t way = 0;
  double score = impossible;
};

// A NaN wins, and so does the first of equals.
Choice best_way(const Paths& paths, int64_t frame, int64_t label, const double* best) {
  const int64_t cell = paths.lattices.index_of(paths.own, frame, label);
  Choice choice;
  for (int64_t way = 0; way < paths.lattices.arc_count; ++way) {
    const double score = paths.leaving(way, frame, label, cell, best);
    if (score > choice.score || std::isnan(score)) choice = {way, score};
  }
  return choice;
}

// Fills in the labels' frames if there is a path, and returns its score.
double align(const Paths& paths, double* best, int64_t* frames) {
  const Utterance& own = paths.own;
  for (int64_t frame = own.frames - 1; frame >= 0; --frame) {
    for (int64_t label = own.labels; label >= 0; --label)
      best[paths.lattices.index_of(own, frame, label)] = best_way(paths, frame, label, best).score;
  }
  const double score = paths.total(best);
  for (int64_t frame = 0, label = 0; std::isfinite(score) && label < own.labels;) {
    const Arc& arc = paths.lattices.arcs[best_way(paths, frame, label, best).way];
    if (arc.blank == none) frames[label++] = frame;
    frame += arc.frames;
  }
  return score;
}

struct Align final : LatticeOp<Align> {
  using LatticeOp::LatticeOp;
  std::string_view name() const override { return "forced_align"; }

  OutputTypes check(Inputs inputs) const override {
    const Lists lists = Lists::ending(inputs);
    return {TensorType{lists.targets.shape(), DType::int64},
            TensorType{{lists.utterances()}, DType::float64}};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    const Batch batch(*this, cells_of(inputs[0]), Lists::ending(inputs));
    const Lattices& lattices = batch.on_host();
    run_on_host({inputs[0]}, outputs, [&](Inputs scores, Outputs found) {
      const Tensor best = Tensor::empty({lattices.cell_count}, DType::float64);
      std::fill_n(found[0].data<int64_t>(), found[0].element_count(), none);
      parallel_for(lattices.utterance_count, [&](int64_t index) {
        found[1].data<double>()[index] =
            align({lattices, lattices.utterances[index], scores[0].data<double>()},
                  best.data<double>(), found[0].data<int64_t>() + index * found[0].size(1));
      });
    });
  }
};

}  // namespace

Alignment forced_align(const Tensor& logits, const Transcripts& transcripts, const Symbols& symbols,
                       bool fused_log_softmax) {
  const LogitsLoss loss("forced_align", logits, transcripts,
                        {.symbols = symbols, .fused_log_softmax = fused_log_softmax});
  const Tensors found =
      dispatch_many(Align(loss.recipe()), loss.lists().after({loss.scores().arcs}));
  return {found[0], astype(found[1], loss_dtype(logits.dtype()))};
}

}  // namespace treadle::transducer
