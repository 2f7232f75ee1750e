#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "audio/activity.h"
#include "tasks/speech/whisper/settings.h"

namespace treadle {

// One way to read a window.
struct Attempt {
  std::vector<int32_t> tokens;
  float log_prob = 0;  // their sum, with the end token's
  float temperature = 0;
  FinishReason finish_reason = FinishReason::stop;

  float average_log_prob() const { return log_prob / static_cast<float>(tokens.size() + 1); }
};

// Finds one window's tokens, through as many requests to the scheduler as that takes. They all
// share one pass of the encoder.
class WindowSearch {
 public:
  // `prompt` holds the start token once. The references must outlive the search.
  WindowSearch(WhisperModel& model, const WhisperSettings& settings, const Activity& activity,
               Memory memory, std::vector<int32_t> prompt);

  // Whether its requests are done, so that it can advance.
  bool ready() const;
  // Takes their outcomes, and returns true if it needs no more.
  bool advance();

  // It has no tokens if the window holds no speech.
  const Attempt& best() const { return *best_; }
  float no_speech_prob() const { return no_speech_prob_; }
  const Memory& memory() const { return *request_.memory; }

 private:
  void submit(Request request);
  bool is_looping(const Attempt& attempt) const;
  bool passes(const Attempt& attempt) const;
  void take_attempts();
  bool take_continuation();
  bool retry();
  bool resume();

  WhisperModel& model_;
  const WhisperSettings& settings_;
  const Activity& activity_;
  Request request_;  // of the latest attempt
  std::vector<Ticket> tickets_;
  uint64_t submitted_ = 0;
  size_t retries_ = 0;
  bool resuming_ = false;
  std::optional<Attempt> best_;
  float no_speech_prob_ = 0;
};

}  // namespace treadle
