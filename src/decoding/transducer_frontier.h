#pragma once

// One utterance's search through a transducer's lattice. It knows no networks: it says which
// hypotheses it needs scored at which frame, and is given their log-probabilities.

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "transducer/recipe.h"

namespace treadle::transducer {

struct Beam {
  struct Emission {
    int64_t token = none;
    int64_t frame = 0;
    int64_t earlier = none;  // among the frontier's
  };

  double score = 0;
  uint64_t hash = 0;  // of its tokens
  // The last one. Until the predictor has seen it, it is `fresh`, and the prediction is the one
  // from before it.
  Emission emission;
  bool fresh = false;
  std::shared_ptr<const Tensors> prediction;  // rows of the predictor's output and state
};

class Frontier {
 public:
  // A beam size of 0 is greedy search.
  Frontier(int64_t frames, int64_t beam_size, int64_t max_labels_per_frame, Beam start);

  int64_t frame() const { return frame_; }
  bool finished() const { return frame_ == frames_; }
  std::vector<Beam>& beams() { return beams_; }
  // Takes a row of log-probabilities for each beam.
  void advance(const Recipe& recipe, const float* rows);
  std::vector<Hypothesis> hypotheses() const;

 private:
  using Beams = std::unordered_map<uint64_t, Beam>;

  void follow_best(const Recipe& recipe, const Beam& beam, const float* row);
  void follow_all(const Recipe& recipe, const Beam& beam, const float* row);
  bool allows(const Arc& arc) const { return arc.frames > 0 || round_ < max_labels_per_frame_; }
  void follow(const Beam& beam, const Arc& arc, int64_t token, const float* row);
  std::vector<Beam> best_of(const Beams& beams) const;

  int64_t frames_;
  int64_t beam_size_;
  int64_t max_labels_per_frame_;
  int64_t frame_ = 0;
  int64_t round_ = 0;  // the labels that the beams have emitted at this frame
  std::vector<Beam> beams_;
  Beams staying_;
  std::map<int64_t, Beams> waiting_;  // by frame
  std::vector<Beam::Emission> emissions_;
};

}  // namespace treadle::transducer
