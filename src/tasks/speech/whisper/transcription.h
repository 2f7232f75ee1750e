#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "tasks/speech/transcription.h"
#include "tasks/speech/whisper/window_result.h"

namespace treadle {

// Several of the recording's windows are decoded side by side, but what each gives does not depend
// on how many, nor on the order in which they finish.
class WhisperTranscription final : public Transcription {
 public:
  WhisperTranscription(std::shared_ptr<WhisperModel> model, Audio audio,
                       const TranscriptionOptions& options, const DecodingOptions& decoding,
                       Transcript& transcript);

  std::optional<Segment> take() override;
  bool work(const Monitor& monitor) override;

 private:
  // It waits for its search, then has one, and then has a result in its place.
  struct Window {
    AudioWindow audio;
    std::string language;
    std::optional<WindowSearch> search;
    std::optional<WindowResult> result;
  };

  bool advance_searches();
  bool start_search(const Monitor& monitor);
  std::string detect_language(const Memory& memory, const Monitor& monitor);
  void deliver(Window& window);
  void report_progress(const Monitor& monitor);

  std::shared_ptr<WhisperModel> model_;
  WhisperSettings settings_;
  Audio audio_;
  std::optional<WindowCutter> cutter_;  // from the first `work` on
  std::string language_;                // empty until it is certain
  std::list<Window> windows_;           // in order of time
  std::vector<int32_t> previous_tokens_;
  std::deque<Segment> finished_;
  Transcript& transcript_;
  double reported_ = -1;
};

}  // namespace treadle
