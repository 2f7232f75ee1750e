#include "tasks/speech/ctc/transcription.h"

#include <algorithm>

#include "audio/units.h"
#include "audio/windows.h"
#include "core/thread_pool.h"
#include "ops/normalization.h"
#include "tasks/speech/ctc/options.h"
#include "text/unicode.h"

namespace treadle {
namespace {

// A frame is labelled by a chunk that reaches this far to both sides of it.
constexpr int64_t context_samples = 3 * sample_rate;
// How much earlier than that a chunk may hand over to the next.
constexpr int64_t seam_samples = 2 * sample_rate;

// The middle of the longest run of frames that write nothing. Two chunks seldom put a letter in the
// same frame, so a seam beside one could double it or drop it.
int64_t quietest_frame(const Alphabet& alphabet, std::span<const CtcFrame> frames, int64_t begin,
                       int64_t end) {
  int64_t best = end;
  for (int64_t frame = begin, run = 0, longest = 0; frame < end; ++frame) {
    const int32_t id = frames[frame].id;
    run = id == CtcFrame::silence || is_blank(alphabet.text(id)) ? run + 1 : 0;
    if (run > 0 && run >= longest) {
      longest = run;
      best = frame + 1 - run / 2;
    }
  }
  return best;
}

}  // namespace

CtcTranscription::CtcTranscription(std::shared_ptr<const CtcModel> model, Audio audio,
                                   const TranscriptionOptions& options,
                                   const DecodingOptions& decoding, Transcript& transcript)
    : model_(std::move(model)),
      audio_(std::move(audio)),
      skip_silence_(options.skip_silence),
      segmenter_(model_->alphabet(), options),
      transcript_(transcript) {
  check_ctc_options(options, decoding);
}

std::optional<Segment> CtcTranscription::take() {
  return segmenter_.take();
}

bool CtcTranscription::work(const Monitor& monitor) {
  if (all_read_) return false;
  read_chunk(monitor);
  return true;
}

void CtcTranscription::read_chunk(const Monitor& monitor) {
  const ThreadLimit limit(model_->threads());
  if (!reader_) {
    reader_.emplace(audio_);
    if (monitor.progress) monitor.progress(0, reader_->duration());
  }
  reader_->fill(buffer_, window_samples + 1);
  transcript_.duration = reader_->seconds_read();
  all_read_ = std::ssize(buffer_) <= window_samples;
  const std::vector<CtcFrame> frames =
      label_frames(std::span(buffer_).first(std::min(std::ssize(buffer_), window_samples)));

  const int64_t hop = model_->hop();
  const int64_t context = context_samples / hop;
  int64_t seam = std::ssize(frames);
  if (!all_read_) {
    seam = quietest_frame(model_->alphabet(), frames, seam - context - seam_samples / hop,
                          seam - context);
  }
  for (int64_t frame = done_frames_; frame < seam; ++frame) segmenter_.add(frames[frame]);
  if (all_read_) {
    segmenter_.flush();
  } else {
    buffer_.erase(buffer_.begin(), buffer_.begin() + (seam - context) * hop);
    first_frame_ += seam - context;
    done_frames_ = context;
  }
  if (!monitor.progress) return;
  monitor.progress(all_read_ ? transcript_.duration : frames[seam - 1].end, reader_->duration());
}

std::vector<CtcFrame> CtcTranscription::label_frames(std::span<const float> samples) const {
  const int64_t hop = model_->hop();
  const Activity activity = skip_silence_ ? Activity::detect(samples) : Activity();
  const auto is_near_speech = [&](int64_t frame) {
    return !skip_silence_ ||
           activity.count(frame * hop / frame_samples - AudioWindow::trail,
                          (frame + 1) * hop / frame_samples + AudioWindow::lead) > 0;
  };
  const auto time_of = [&](int64_t frame) {
    const auto sample = static_cast<double>((first_frame_ + frame) * hop);
    return std::min(sample / sample_rate, transcript_.duration);
  };
  const Tensor input = model_->input_for(samples);
  std::vector<CtcFrame> frames(model_->frames_for(input));
  Tensor log_probs;  // the model runs only once a frame needs it
  for (int64_t frame = 0; frame < std::ssize(frames); ++frame) {
    frames[frame] = {.start = time_of(frame), .end = time_of(frame + 1)};
    if (!is_near_speech(frame)) continue;
    if (!log_probs.defined()) log_probs = log_softmax(model_->logits(input));
    const float* row = log_probs.data<float>() + frame * log_probs.stride(0);
    const float* best = std::max_element(row, row + log_probs.size(1));
    frames[frame].id = static_cast<int32_t>(best - row);
    frames[frame].log_prob = *best;
  }
  return frames;
}

}  // namespace treadle
