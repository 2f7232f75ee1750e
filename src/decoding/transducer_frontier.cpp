#include "decoding/transducer_frontier.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/mixed_bits.h"

namespace treadle::transducer {
namespace {

double duration_score(const Arc& arc, const float* row) {
  return arc.duration == none ? 0 : row[arc.duration];
}

std::vector<int64_t> best_labels(const Alphabet& alphabet, const float* row, int64_t count) {
  std::vector<int64_t> labels(alphabet.tokens);
  std::iota(labels.begin(), labels.end(), 0);
  labels.erase(labels.begin() + alphabet.first_blank, labels.begin() + alphabet.last_blank + 1);
  count = std::min<int64_t>(count, std::ssize(labels));
  std::ranges::partial_sort(labels, labels.begin() + count, {},
                            [&](int64_t label) { return std::pair(-row[label], label); });
  labels.resize(count);
  return labels;
}

}  // namespace

Frontier::Frontier(int64_t frames, int64_t beam_size, int64_t max_labels_per_frame, Beam start)
    : frames_(frames),
      beam_size_(beam_size),
      max_labels_per_frame_(max_labels_per_frame),
      beams_{std::move(start)} {}

void Frontier::advance(const Recipe& recipe, const float* rows) {
  for (const Beam& beam : beams_) {
    emissions_.push_back(beam.emission);
    beam_size_ == 0 ? follow_best(recipe, beam, rows) : follow_all(recipe, beam, rows);
    rows += recipe.alphabet.columns;
  }
  beams_ = best_of(staying_);
  staying_.clear();
  ++round_;
  if (waiting_.empty()) return;
  std::vector<Beam> ahead = best_of(waiting_.begin()->second);
  // Scores only fall, so a beam that is behind a full set of later ones can't join them.
  if (std::ssize(ahead) == beam_size_) {
    std::erase_if(beams_, [&](const Beam& beam) { return beam.score < ahead.back().score; });
  }
  if (!beams_.empty()) return;
  beams_ = std::move(ahead);
  frame_ = waiting_.extract(waiting_.begin()).key();
  round_ = 0;
}

// The likeliest token that may be taken, for its likeliest duration.
void Frontier::follow_best(const Recipe& recipe, const Beam& beam, const float* row) {
  const std::vector<int64_t> labels = best_labels(recipe.alphabet, row, 1);
  const Arc* best = nullptr;
  int64_t token = 0;
  for (const Arc& arc : recipe.arcs) {
    if (!allows(arc) || (arc.blank == none && labels.empty())) continue;
    const int64_t own = arc.blank == none ? labels[0] : arc.blank;
    if (best == nullptr || std::tuple(row[own], -own, duration_score(arc, row)) >
                               std::tuple(row[token], -token, duration_score(*best, row))) {
      best = &arc;
      token = own;
    }
  }
  follow(beam, *best, token, row);
}

void Frontier::follow_all(const Recipe& recipe, const Beam& beam, const float* row) {
  const std::vector<int64_t> labels = best_labels(recipe.alphabet, row, beam_size_);
  for (const Arc& arc : recipe.arcs) {
    if (arc.blank != none) {
      follow(beam, arc, arc.blank, row);
    } else if (allows(arc)) {
      for (const int64_t label : labels) follow(beam, arc, label, row);
    }
  }
}

// Paths that reach a frame with the same tokens become one beam, with the frames of the likelier.
void Frontier::follow(const Beam& beam, const Arc& arc, int64_t token, const float* row) {
  Beam next = beam;
  next.score += row[token] + duration_score(arc, row);
  if (arc.blank == none) {
    next.hash = mixed_bits(beam.hash + token + 1);
    next.emission = {token, frame_, std::ssize(emissions_) - 1};
    next.fresh = true;
  }
  Beams& others = arc.frames == 0 ? staying_ : waiting_[std::min(frame_ + arc.frames, frames_)];
  const auto [place, is_new] = others.try_emplace(next.hash, next);
  Beam& kept = place->second;
  if (is_new || next.score == impossible) return;
  if (next.score > kept.score) std::swap(next, kept);
  kept.score += std::log1p(std::exp(next.score - kept.score));
}

std::vector<Beam> Frontier::best_of(const Beams& beams) const {
  std::vector<Beam> best;
  for (const auto& [hash, beam] : beams) best.push_back(beam);
  std::ranges::sort(best, {}, [](const Beam& beam) { return std::pair(-beam.score, beam.hash); });
  best.resize(std::min<int64_t>(std::ssize(best), std::max<int64_t>(beam_size_, 1)));
  return best;
}

std::vector<Hypothesis> Frontier::hypotheses() const {
  std::vector<Hypothesis> found;
  for (const Beam& beam : beams_) {
    if (beam.score == impossible && !found.empty()) break;
    Hypothesis& own = found.emplace_back(Hypothesis{.score = beam.score});
    for (Beam::Emission at = beam.emission; at.token != none; at = emissions_[at.earlier]) {
      own.tokens.push_back(at.token);
      own.frames.push_back(at.frame);
    }
    std::ranges::reverse(own.tokens);
    std::ranges::reverse(own.frames);
  }
  return found;
}

}  // namespace treadle::transducer
