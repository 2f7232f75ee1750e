#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "treadle/options.h"
#include "treadle/tensor.h"
#include "treadle/transcript.h"

#pragma GCC visibility push(default)
namespace treadle {

inline constexpr const char* default_speech_model = "openai/whisper-small";

// The bytes of an audio or video file that has no path, such as a pipe.
struct AudioBytes {
  // Fills the start of `buffer` and returns how much it filled, or 0 at the end. It is called on
  // the caller's thread, and an exception that it throws passes to the caller.
  std::function<size_t(std::span<std::byte> buffer)> read;
  std::string name = "audio";  // for errors
};

// An audio or video file, or its bytes, or mono samples between -1 and 1 at 16 kHz. Samples are not
// copied, and must outlive the call or stream that reads them.
using Audio = std::variant<std::filesystem::path, AudioBytes, std::span<const float>>;

enum class SpeechTask { transcribe, translate };  // translation is into English

struct TranscriptionOptions {
  std::string language;  // a code such as "en"; empty detects it from the first speech
  SpeechTask task = SpeechTask::transcribe;
  std::string prompt;  // text that suggests spellings and style, as if it had just been said
  // Without timestamps, each window of up to 30 seconds is one segment.
  bool timestamps = true;
  bool word_timestamps = false;
  // Leave out silence and steady noise, and windows that the model takes for no speech.
  bool skip_silence = true;
  // Give each window the text before it. Windows are then decoded one at a time, which is slower.
  bool condition_on_previous_text = false;

  // A window whose text compresses better than the first threshold (a loop), or whose average
  // log-probability is below the second, is sampled at each of these temperatures until it passes.
  std::vector<float> fallback_temperatures = {0.2F, 0.4F, 0.6F, 0.8F, 1.0F};
  float compression_ratio_threshold = 2.4F;
  float log_prob_threshold = -1.0F;
  // A window that fails either test holds no speech if its no-speech probability is above this.
  float no_speech_threshold = 0.6F;
};

// Segments as they finish. Destroying the stream cancels the rest. For one thread at a time.
class SegmentStream {
 public:
  // The next segment, or nothing at the end.
  std::optional<Segment> next(const Monitor& monitor = {});
  // The segments returned so far. Complete once `next` has returned nothing.
  const Transcript& transcript() const;

 private:
  friend class Transcriber;
  struct Impl;
  explicit SegmentStream(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

// Runs a speech recognition model. Calls from several threads share batches.
//
// Unset decoding options default to a beam of 5 and a seed of 0. Limits on tokens count per window.
// A `temperature` that is set is the only one used, so 0 turns the fallback off. Progress counts
// seconds of audio.
//
// A CTC model, such as Wav2Vec2, takes only `timestamps`, `word_timestamps` and `skip_silence`.
class Transcriber {
 public:
  // `model` is a folder, or a Hugging Face model as `name` or `name@revision`.
  explicit Transcriber(const std::string& model = default_speech_model,
                       const ModelOptions& options = {}, const Monitor& monitor = {});

  Transcript transcribe(const Audio& audio, const DecodingOptions& decoding = {},
                        const TranscriptionOptions& options = {},
                        const Monitor& monitor = {}) const;
  SegmentStream stream(const Audio& audio, const DecodingOptions& decoding = {},
                       const TranscriptionOptions& options = {}) const;

  // The decoder's output for the first 30 seconds of `audio`: float32, [tokens, vocabulary].
  // `token_ids` is the decoder's whole input, from the start token on. A CTC model takes none, and
  // gives [frames, vocabulary].
  Tensor logits(const Audio& audio, std::span<const int32_t> token_ids,
                const Monitor& monitor = {}) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
