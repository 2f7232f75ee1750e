#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "audio/reader.h"
#include "tasks/speech/ctc/model.h"
#include "tasks/speech/ctc/segmenter.h"
#include "tasks/speech/transcription.h"

namespace treadle {

// The recording goes through the model in chunks that overlap.
class CtcTranscription final : public Transcription {
 public:
  // An option that such a model has no use for is an ArgumentError.
  CtcTranscription(std::shared_ptr<const CtcModel> model, Audio audio,
                   const TranscriptionOptions& options, const DecodingOptions& decoding,
                   Transcript& transcript);

  std::optional<Segment> take() override;
  bool work(const Monitor& monitor) override;

 private:
  void read_chunk(const Monitor& monitor);
  // Of the samples at the start of the buffer.
  std::vector<CtcFrame> label_frames(std::span<const float> samples) const;

  std::shared_ptr<const CtcModel> model_;
  Audio audio_;
  bool skip_silence_;
  std::optional<AudioReader> reader_;  // from the first `work` on
  std::vector<float> buffer_;
  int64_t first_frame_ = 0;  // of the buffer, in the recording
  int64_t done_frames_ = 0;  // of the buffer, which the last chunk has labelled
  CtcSegmenter segmenter_;
  Transcript& transcript_;
  bool all_read_ = false;
};

}  // namespace treadle
