#include "treadle/transcriber.h"

#include "audio/units.h"
#include "tasks/results.h"
#include "tasks/speech/transcription.h"

namespace treadle {

struct Transcriber::Impl : SpeechModel {
  using SpeechModel::SpeechModel;
};

struct SegmentStream::Impl : Transcription {
  using Transcription::Transcription;
};

std::optional<Segment> SegmentStream::next(const Monitor& monitor) {
  return impl_->next(monitor);
}

const Transcript& SegmentStream::transcript() const {
  return impl_->transcript();
}

Transcriber::Transcriber(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

Transcript Transcriber::transcribe(const Audio& audio, const TranscriptionOptions& options,
                                   const DecodingOptions& decoding, const Monitor& monitor) const {
  Transcription transcription(impl_, audio, options, decoding);
  while (transcription.next(monitor)) continue;
  return transcription.transcript();
}

SegmentStream Transcriber::stream(const Audio& audio, const TranscriptionOptions& options,
                                  const DecodingOptions& decoding) const {
  return SegmentStream(std::make_shared<SegmentStream::Impl>(impl_, audio, options, decoding));
}

Tensor Transcriber::logits(const Audio& audio, std::span<const int32_t> token_ids,
                           const Monitor& monitor) const {
  std::vector<float> samples;
  AudioReader(audio).fill(samples, window_samples);
  return prompt_logits(
      impl_->runtime.scheduler,
      {.memory = impl_->listen(samples), .prompt = {token_ids.begin(), token_ids.end()}}, monitor);
}

}  // namespace treadle
