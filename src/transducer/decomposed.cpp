#include "transducer/decomposed.h"

#include <algorithm>

#include "treadle/autograd.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

// Stands for an impossible score, since infinities have no gradients.
constexpr double remote = -1e30;

void require_lists(const Recipe& recipe, const Lists& lists) {
  for (const Tensor& list : lists.after({})) {
    if (list.defined()) require_values(list, fmt::format("a gradient of {}'s gradient", recipe.op));
  }
}

// [diagonals, arcs, batch, width]: the score of each arc that leaves each diagonal's cells.
Tensor by_diagonal(const Lattices& lattices, const Tensor& scores, int64_t diagonals,
                   int64_t width) {
  const Shape shape{diagonals, lattices.arc_count, lattices.utterance_count, width};
  std::vector<int64_t> positions(count_of(shape));
  std::vector<double> offsets(positions.size(), remote);
  for (int64_t row = 0; row < lattices.cell_count; ++row) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    const Paths paths{lattices, lattices.utterances[cell.utterance]};
    for (int64_t way = 0; way < lattices.arc_count && cell.index != none; ++way) {
      const Arc& arc = lattices.arcs[way];
      if (!paths.leads_on(arc, cell)) continue;
      const int64_t line = (cell.frame + cell.label) * shape[1] + way;
      const int64_t at = (line * shape[2] + cell.utterance) * width + cell.label;
      positions[at] = 1 + row * lattices.arc_count + way;
      offsets[at] = -paths.penalty_of(arc, cell.frame);
    }
  }
  const Tensor zero_first = pad(flatten(maximum(scores, remote)), {{1, 0}});
  return take(zero_first, from_values(positions, shape)) +
         from_values(offsets, shape, scores.device());
}

// The sum of the log-probabilities of the utterances that have a path.
Tensor decomposed_total(const Lattices& lattices, const Tensor& scores) {
  const std::span utterances(lattices.utterances, lattices.utterance_count);
  int64_t diagonals = 0;
  int64_t width = 1;
  for (const Utterance& own : utterances) {
    diagonals = std::max(diagonals, own.frames + own.labels);
    width = std::max(width, own.labels + 1);
  }
  const Tensors arcs = unstack(by_diagonal(lattices, scores, diagonals, width));
  const Tensor nowhere =
      full({lattices.utterance_count, width}, remote, DType::float64, scores.device());
  const auto shifted = [&](const Tensor& diagonal, double first) {
    return pad(slice(diagonal, 1, 0, width - 1), {{0, 0}, {1, 0}}, first);
  };
  Tensors alphas{shifted(nowhere, 0)};
  for (int64_t sum = 1; sum <= diagonals; ++sum) {
    Tensors terms{nowhere};
    for (int64_t way = 0; way < lattices.arc_count; ++way) {
      const Arc& arc = lattices.arcs[way];
      const int64_t before = sum - arc.frames - arc.labels();
      if (before < 0) continue;
      const Tensor term = alphas[before] + select(arcs[before], 0, way);
      terms.push_back(arc.labels() == 1 ? shifted(term, remote) : term);
    }
    alphas.push_back(logsumexp(stack(terms), {.axes = 0}));
  }
  std::vector<int64_t> ends;
  for (const Utterance& own : utterances) {
    const int64_t line = (own.frames + own.labels) * std::ssize(utterances) + std::ssize(ends);
    ends.push_back(line * width + own.labels);
  }
  const Tensor totals = take(stack(alphas), from_values(ends, {std::ssize(ends)}));
  return sum(where(less(totals, remote / 2), 0, totals));
}

Tensor weights_of(const Recipe& recipe, const Lattices& lattices, const Tensor& scores) {
  std::vector<double> factors;
  for (const Arc& arc : recipe.arcs)
    factors.push_back(arc.blank == none ? 1 + recipe.fastemit_lambda : 1);
  const Tensor total = decomposed_total(lattices, scores);
  if (!requires_grad(total)) return zeros_like(scores);
  return gradients({total}, {scores}, {.create_graph = true})[0] *
         from_values(factors, {recipe.arc_count()}, scores.device());
}

// Of rows [cells, columns].
Tensor decomposed_scores(const Lattices& lattices, const Tensor& rows) {
  const Alphabet& alphabet = lattices.alphabet;
  std::vector<int64_t> tokens;
  std::vector<int64_t> durations;
  for (int64_t row = 0; row < lattices.cell_count; ++row) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    for (const Arc& arc : std::span(lattices.arcs, lattices.arc_count)) {
      tokens.push_back(std::max<int64_t>(cell.column_of(arc), 0));
      durations.push_back(arc.duration - alphabet.tokens);
    }
  }
  const auto part = [&](int softmax, const std::vector<int64_t>& columns) {
    const Tensor own = slice(rows, 1, alphabet.begin_of(softmax), alphabet.end_of(softmax));
    return take_along_axis(alphabet.normalized ? own : nn::log_softmax(own),
                           from_values(columns, {lattices.cell_count, lattices.arc_count}));
  };
  return alphabet.columns > alphabet.tokens ? part(0, tokens) + part(1, durations)
                                            : part(0, tokens);
}

}  // namespace

Tensor weighted(const Tensor& gradient, const Tensor& factors) {
  return where(logical_and(isnan(gradient), equal(factors, 0)), 0, gradient) * factors;
}

Tensor decomposed_weights(const Recipe& recipe, const Tensor& scores, const Lists& lists) {
  require_lists(recipe, lists);
  return weights_of(recipe, Batch(recipe, cells_of(scores), lists).on_host(), scores);
}

Tensor decomposed_gradient(const Recipe& recipe, const Tensor& logits, const Lists& lists,
                           const Tensor& loss_gradients) {
  require_lists(recipe, lists);
  const Batch batch(recipe, cells_of(logits), lists);
  const Lattices& lattices = batch.on_host();
  std::vector<int64_t> owners;
  for (int64_t row = 0; row < lattices.cell_count; ++row) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    owners.push_back(cell.index == none ? none : cell.utterance);
  }
  const Tensor owner = from_values(owners, {lattices.cell_count, 1}, logits.device());
  const Tensor given = reshape(logits, {lattices.cell_count, recipe.alphabet.columns});
  const Tensor rows = where(equal(owner, none), 0, astype(given, DType::float64));
  const Tensor scores = decomposed_scores(lattices, rows);
  Tensor gradient = gradients(
      {scores}, {rows},
      {.output_gradients = {-weights_of(recipe, lattices, scores)}, .create_graph = true})[0];
  if (recipe.clamp > 0) gradient = clip(gradient, -recipe.clamp, recipe.clamp);
  return reshape(weighted(gradient, take(loss_gradients, owner)), logits.shape());
}

}  // namespace treadle::transducer
