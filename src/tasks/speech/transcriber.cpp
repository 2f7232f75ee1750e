#include "treadle/transcriber.h"

#include "audio/units.h"
#include "core/errors.h"
#include "core/load_watch.h"
#include "core/thread_pool.h"
#include "tasks/prompts.h"
#include "tasks/speech/ctc/transcription.h"
#include "tasks/speech/whisper/transcription.h"
#include "text/unicode.h"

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

struct SegmentStream::Impl {
  void end() {
    transcription.reset();
    transcript.text.resize(trim_end(transcript.text).size());
  }

  Transcript transcript;
  std::unique_ptr<Transcription> transcription;  // null once it has ended, or has thrown
};

std::optional<Segment> SegmentStream::next(const Monitor& monitor) {
  refuse_recording();
  Transcript& transcript = impl_->transcript;
  try {
    while (impl_->transcription) {
      check_cancelled(monitor);
      if (std::optional<Segment> segment = impl_->transcription->take()) {
        transcript.text += transcript.text.empty() ? trim_start(segment->text) : segment->text;
        return transcript.segments.emplace_back(*std::move(segment));
      }
      if (!impl_->transcription->work(monitor)) impl_->end();
    }
  } catch (const CancelledError&) {
    transcript.finish_reason = FinishReason::cancelled;
    impl_->end();
  } catch (...) {
    impl_->end();
    throw;
  }
  return std::nullopt;
}

const Transcript& SegmentStream::transcript() const {
  return impl_->transcript;
}

Transcriber::Transcriber(const std::string& model, const ModelOptions& options,
                         const Monitor& monitor) {
  const LoadWatch watch(monitor);
  impl_ = std::make_shared<Impl>(model, options);
}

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
    segments->transcription = std::make_unique<CtcTranscription>(impl_->ctc, audio, options,
                                                                 decoding, segments->transcript);
  } else {
    segments->transcription = std::make_unique<WhisperTranscription>(
        impl_->whisper, audio, options, decoding, segments->transcript);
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
