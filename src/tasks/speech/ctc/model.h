#pragma once

#include <span>
#include <string>

#include "tasks/runtime.h"
#include "text/alphabet.h"

namespace treadle {

// A loaded Wav2Vec2 or Wav2Vec2-BERT model, and what its files say of its input and its letters.
class CtcModel {
 public:
  CtcModel(const FoundModel& found, const std::string& name, const ModelOptions& options,
           Device device);

  const Alphabet& alphabet() const { return alphabet_; }
  int threads() const { return threads_; }
  // The samples from one frame to the next: at most a second's.
  int64_t hop() const;

  // What the model takes for a clip.
  Tensor input_for(std::span<const float> samples) const;
  int64_t frames_for(const Tensor& input) const;
  // [frames, vocabulary], on the CPU.
  Tensor logits(const Tensor& input) const;

 private:
  void read_input_settings(const std::filesystem::path& folder);

  int threads_;
  Alphabet alphabet_;
  Model model_;
  bool standardizes_ = true;  // of samples
  int64_t stacked_ = 2;       // of filter-bank features
};

}  // namespace treadle
