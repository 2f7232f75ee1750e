#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audio/decoder.h"
#include "audio/resampler.h"
#include "treadle/transcriber.h"

namespace treadle {

// Reads audio of any length as mono samples at `sample_rate`, a little at a time. A file that is
// truncated or damaged gives what can be read and a warning, or a FormatError if that is nothing.
class AudioReader {
 public:
  static constexpr int64_t min_rate = 1000;
  static constexpr int64_t max_rate = 768000;
  // Float files may pass full scale, but a sample beyond this is an unscaled integer or garbage.
  static constexpr float max_amplitude = 1000;

  explicit AudioReader(const Audio& audio);
  AudioReader(const AudioReader&) = delete;
  AudioReader& operator=(const AudioReader&) = delete;

  // Appends to `samples` until it holds at least `count`, or the audio has ended.
  void fill(std::vector<float>& samples, int64_t count);
  bool ended() const { return ended_; }
  double seconds_read() const;
  // In seconds: exact once the audio has ended, and before that what the file says, or 0.
  double duration() const;
  const std::string& name() const { return name_; }

 private:
  void downmix(const AudioBlock& block);
  void report_damage() const;

  std::optional<platform::InputFile> file_;
  std::string name_;
  std::unique_ptr<AudioDecoder> decoder_;
  std::vector<float> mono_;
  Resampler resampler_;
  int64_t samples_read_ = 0;
  bool ended_ = false;
};

}  // namespace treadle
