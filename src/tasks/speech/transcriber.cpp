#include "treadle/transcriber.h"

#include "audio/units.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "tasks/results.h"
#include "tasks/speech/ctc/transcription.h"
#include "tasks/speech/whisper/transcription.h"

namespace treadle {

// It has one of the two.
struct Transcriber::Impl {
  Impl(const std::string& name, const ModelOptions& options) {
    const Device device = checked_device(options);
    const profile::Stage loading(profile::loading);
    const FoundModel found = find_model(name, Task::transcribe, options);
    if (found.spec.ctc) {
      ctc = std::make_shared<CtcModel>(found, name, options, device);
    } else {
      whisper = std::make_shared<WhisperModel>(found, name, options, device);
    }
  }

  std::shared_ptr<WhisperModel> whisper;
  std::shared_ptr<const CtcModel> ctc;
};

// Likewise.
struct SegmentStream::Impl {
  std::optional<WhisperTranscription> whisper;
  std::optional<CtcTranscription> ctc;
};

std::optional<Segment> SegmentStream::next(const Monitor& monitor) {
  return impl_->ctc ? impl_->ctc->next(monitor) : impl_->whisper->next(monitor);
}

const Transcript& SegmentStream::transcript() const {
  return impl_->ctc ? impl_->ctc->transcript() : impl_->whisper->transcript();
}

Transcriber::Transcriber(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

Transcript Transcriber::transcribe(const Audio& audio, const DecodingOptions& decoding,
                                   const TranscriptionOptions& options,
                                   const Monitor& monitor) const {
  SegmentStream segments = stream(audio, decoding, options);
  while (segments.next(monitor)) continue;
  return segments.transcript();
}

SegmentStream Transcriber::stream(const Audio& audio, const DecodingOptions& decoding,
                                  const TranscriptionOptions& options) const {
  const auto segments = std::make_shared<SegmentStream::Impl>();
  if (impl_->ctc) {
    segments->ctc.emplace(impl_->ctc, audio, options, decoding);
  } else {
    segments->whisper.emplace(impl_->whisper, audio, options, decoding);
  }
  return SegmentStream(segments);
}

Tensor Transcriber::logits(const Audio& audio, std::span<const int32_t> token_ids,
                           const Monitor& monitor) const {
  if (impl_->ctc && !token_ids.empty()) {
    fail<ArgumentError>("token_ids must be empty, since a CTC model has no decoder");
  }
  std::vector<float> samples;
  AudioReader(audio).fill(samples, window_samples);
  if (impl_->whisper) {
    return prompt_logits(
        impl_->whisper->runtime.scheduler,
        {.memory = impl_->whisper->listen(samples), .prompt = {token_ids.begin(), token_ids.end()}},
        monitor);
  }
  refuse_recording();
  check_cancelled(monitor);
  const ThreadLimit limit(impl_->ctc->threads());
  samples.resize(std::min(std::ssize(samples), window_samples));
  return impl_->ctc->logits(impl_->ctc->input_for(samples));
}

}  // namespace treadle
