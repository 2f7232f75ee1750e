#pragma once

#include <optional>

#include "treadle/options.h"
#include "treadle/transcript.h"

namespace treadle {

// One recording on its way through a model. It is given a transcript, which must outlive it, and
// keeps all of that up to date but the text and the segments.
class Transcription {
 public:
  Transcription() = default;
  Transcription(const Transcription&) = delete;
  Transcription& operator=(const Transcription&) = delete;
  virtual ~Transcription() = default;

  // The next segment, if it is finished.
  virtual std::optional<Segment> take() = 0;
  // With no segment to take, works for about as long as a pass of the encoder. Returns false if
  // nothing was left to do. Throws CancelledError if the monitor cancels.
  virtual bool work(const Monitor& monitor) = 0;
};

}  // namespace treadle
