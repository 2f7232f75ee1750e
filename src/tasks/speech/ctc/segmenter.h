#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "text/alphabet.h"
#include "treadle/transcriber.h"

namespace treadle {

// A frame's likeliest label.
struct CtcFrame {
  static constexpr int32_t silence = -1;

  double start = 0;
  double end = 0;
  int32_t id = silence;
  float log_prob = 0;
};

// Joins frames into words, and words into segments at the pauses.
class CtcSegmenter {
 public:
  // The alphabet must outlive it.
  CtcSegmenter(const Alphabet& alphabet, const TranscriptionOptions& options);

  // Frames come in order of time.
  void add(const CtcFrame& frame);
  // Finishes the last segment.
  void flush() { finish(words_.size()); }
  // The next one that is finished.
  std::optional<Segment> take();

 private:
  struct OpenWord {
    Word word;
    std::vector<int32_t> token_ids;
    double log_prob = 0;  // summed over the first frame of each token
  };

  void add_token(const CtcFrame& frame, const std::string& text);
  // Makes a segment of the first words.
  void finish(size_t count);
  // The number of words before the longest pause.
  size_t longest_pause() const;

  const Alphabet& alphabet_;
  bool splits_at_pauses_;
  bool keeps_words_;
  int32_t previous_id_ = CtcFrame::silence;
  std::optional<CtcFrame> space_;  // which goes with the next word
  bool started_ = false;
  std::vector<OpenWord> words_;
  std::deque<Segment> finished_;
};

}  // namespace treadle
