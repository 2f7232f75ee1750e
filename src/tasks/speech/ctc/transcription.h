#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "audio/reader.h"
#include "tasks/speech/ctc/model.h"
#include "tasks/speech/ctc/segmenter.h"

namespace treadle {

// One recording on its way through a CTC model, in chunks that overlap.
class CtcTranscription {
 public:
  // An option that such a model has no use for is an ArgumentError.
  CtcTranscription(std::shared_ptr<const CtcModel> model, Audio audio,
                   const TranscriptionOptions& options, const DecodingOptions& decoding);

  // After an exception, there are no more segments.
  std::optional<Segment> next(const Monitor& monitor);
  const Transcript& transcript() const { return transcript_; }

 private:
  void read_chunk(const Monitor& monitor);
  // Of the samples at the start of the buffer.
  std::vector<CtcFrame> label_frames(std::span<const float> samples) const;
  void end();

  std::shared_ptr<const CtcModel> model_;
  Audio audio_;
  bool skip_silence_;
  std::optional<AudioReader> reader_;  // from the first `next` until all is read
  std::vector<float> buffer_;
  int64_t first_frame_ = 0;  // of the buffer, in the recording
  int64_t done_frames_ = 0;  // of the buffer, which the last chunk has labelled
  CtcSegmenter segmenter_;
  Transcript transcript_;
  bool all_read_ = false;
  bool ended_ = false;
};

}  // namespace treadle
