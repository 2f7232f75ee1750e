#pragma once

// The transducer's lattice, for the host and for GPU kernels alike.
//
// The cell (frame, label) is where `label` labels have been emitted and `frame` is being read. A
// path goes along arcs from (0, 0), and ends with a blank that lands exactly on (frames, labels).

#include <cstdint>

namespace treadle::transducer {

inline constexpr double impossible = -__builtin_huge_val();
inline constexpr int64_t none = -1;

// One of the ways out of every cell.
struct Arc {
  int64_t frames = 0;
  int64_t blank = none;     // its column, or none if the arc emits the next label
  int64_t duration = none;  // the column that scores `frames`

  constexpr int64_t labels() const { return blank == none ? 1 : 0; }
  bool operator==(const Arc&) const = default;
};

// The columns of a cell's logits: one softmax over the tokens, and another over any others.
struct Alphabet {
  int64_t columns = 0;
  int64_t tokens = 0;
  int64_t first_blank = 0;
  int64_t last_blank = 0;
  bool normalized = false;  // whether they are log-probabilities already

  constexpr int softmaxes() const { return normalized ? 0 : columns > tokens ? 2 : 1; }
  constexpr int64_t begin_of(int softmax) const { return softmax == 0 ? 0 : tokens; }
  constexpr int64_t end_of(int softmax) const { return softmax == 0 ? tokens : columns; }
  constexpr bool is_blank(int64_t column) const {
    return column >= first_blank && column <= last_blank;
  }
  bool operator==(const Alphabet&) const = default;
};

struct Utterance {
  int64_t frames = 0;
  int64_t labels = 0;
  int64_t first_cell = 0;
  int64_t width = 0;  // the cells from one frame to the next
  int64_t first_target = 0;
  int64_t first_start = 0;
};

// A rectangle of one utterance's cells, frame by frame. With no utterance it stands for every cell
// of the batch, the padding included.
struct Patch {
  int64_t utterance = none;
  int64_t first_frame = 0;
  int64_t frames = 0;
  int64_t first_label = 0;
  int64_t labels = 0;
};

struct Cell {
  int64_t index = none;  // none for padding
  int64_t utterance = 0;
  int64_t frame = 0;
  int64_t label = 0;
  int64_t target = none;  // the next label's column, if there is one

  constexpr int64_t column_of(const Arc& arc) const {
    return arc.blank == none ? target : arc.blank;
  }
};

// A batch's tables, on one device.
struct Lattices {
  Alphabet alphabet;
  const Arc* arcs = nullptr;
  int64_t arc_count = 0;
  const Utterance* utterances = nullptr;
  int64_t utterance_count = 0;
  int64_t cell_count = 0;
  const int64_t* targets = nullptr;
  const int64_t* starts = nullptr;  // of pruned lattices: each frame's first label
  double sigma = 0;
  double delay_penalty = 0;

  constexpr int64_t rows_of(const Patch& patch) const {
    return patch.utterance == none ? cell_count : patch.frames * patch.labels;
  }

  constexpr int64_t start_of(const Utterance& utterance, int64_t frame) const {
    return starts == nullptr ? 0 : starts[utterance.first_start + frame];
  }

  // Of a frame and a label of the utterance. None if pruning has left the cell out.
  constexpr int64_t index_of(const Utterance& utterance, int64_t frame, int64_t label) const {
    const int64_t slot = label - start_of(utterance, frame);
    if (slot < 0 || slot >= utterance.width) return none;
    return utterance.first_cell + frame * utterance.width + slot;
  }

  constexpr Cell cell_at(int64_t utterance, int64_t frame, int64_t label) const {
    const Utterance& own = utterances[utterance];
    return {index_of(own, frame, label), utterance, frame, label,
            label < own.labels ? targets[own.first_target + label] : none};
  }

  constexpr Cell cell_at(const Patch& patch, int64_t row) const {
    if (patch.utterance != none) {
      return cell_at(patch.utterance, patch.first_frame + row / patch.labels,
                     patch.first_label + row % patch.labels);
    }
    int64_t utterance = 0;
    for (int64_t end = utterance_count; end - utterance > 1;) {
      const int64_t middle = (utterance + end) / 2;
      (utterances[middle].first_cell <= row ? utterance : end) = middle;
    }
    const Utterance& own = utterances[utterance];
    const int64_t frame = (row - own.first_cell) / own.width;
    if (frame >= own.frames) return {};
    const int64_t label = (row - own.first_cell) % own.width + start_of(own, frame);
    return label > own.labels ? Cell{} : cell_at(utterance, frame, label);
  }
};

// The labels of the cells whose frame and label add up to one number. No arc joins two of them.
struct Diagonal {
  int64_t first_label;
  int64_t last_label;
};

// One utterance's paths. All that is indexed by cell is in the log domain.
struct Paths {
  Lattices lattices;
  Utterance own;
  const double* scores;  // [cells, arcs]

  constexpr int64_t diagonal_count() const { return own.frames == 0 ? 0 : own.frames + own.labels; }
  constexpr Diagonal diagonal(int64_t sum) const {
    return {sum < own.frames ? 0 : sum - own.frames + 1, sum < own.labels ? sum : own.labels};
  }

  constexpr double penalty_of(const Arc& arc, int64_t frame) const {
    const double lateness = static_cast<double>(2 * frame + 1 - own.frames) / 2;
    return lattices.sigma + (arc.blank == none ? lattices.delay_penalty * lateness : 0);
  }

  constexpr double score(int64_t way, int64_t frame, int64_t cell) const {
    return scores[cell * lattices.arc_count + way] - penalty_of(lattices.arcs[way], frame);
  }

  constexpr bool ends_path(const Arc& arc, int64_t frame, int64_t label) const {
    return arc.blank != none && frame + arc.frames == own.frames && label == own.labels;
  }

  // The cell that an arc leads to, or none.
  constexpr int64_t after(const Arc& arc, int64_t frame, int64_t label) const {
    if (frame + arc.frames >= own.frames || label + arc.labels() > own.labels) return none;
    return lattices.index_of(own, frame + arc.frames, label + arc.labels());
  }

  constexpr bool leads_on(const Arc& arc, const Cell& cell) const {
    return after(arc, cell.frame, cell.label) != none || ends_path(arc, cell.frame, cell.label);
  }

  // The weight of the paths from the start that reach a cell by one arc.
  constexpr double arriving(int64_t way, int64_t frame, int64_t label, const double* alphas) const {
    if (frame + label == 0) return way == 0 ? 0 : impossible;
    const Arc& arc = lattices.arcs[way];
    if (frame < arc.frames || label < arc.labels()) return impossible;
    const int64_t before = lattices.index_of(own, frame - arc.frames, label - arc.labels());
    return before == none ? impossible : alphas[before] + score(way, frame - arc.frames, before);
  }

  // The weight of the paths to the end that leave a cell by one arc.
  constexpr double leaving(int64_t way, int64_t frame, int64_t label, int64_t cell,
                           const double* betas) const {
    const Arc& arc = lattices.arcs[way];
    const int64_t next = after(arc, frame, label);
    if (next != none) return score(way, frame, cell) + betas[next];
    return ends_path(arc, frame, label) ? score(way, frame, cell) : impossible;
  }

  // The weight of all paths. With no frames, the empty one emits no labels.
  constexpr double total(const double* betas) const {
    if (own.frames == 0) return own.labels == 0 ? 0 : impossible;
    const int64_t first = lattices.index_of(own, 0, 0);
    return first == none ? impossible : betas[first];
  }

  // The logarithm of an arc's share in that.
  constexpr double share(int64_t way, const Cell& cell, const double* alphas,
                         const double* betas) const {
    const double all = total(betas);
    if (all == impossible) return impossible;
    return alphas[cell.index] + leaving(way, cell.frame, cell.label, cell.index, betas) - all;
  }
};

}  // namespace treadle::transducer
