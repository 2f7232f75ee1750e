#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "core/platform/input_file.h"

namespace treadle {

// Interleaved samples, valid until the decoder's next call. The rate may change between blocks.
struct AudioBlock {
  std::span<const float> samples;
  int64_t rate = 0;
  int channels = 0;
};

// Decodes one file, which must outlive it.
class AudioDecoder {
 public:
  static constexpr size_t block_samples = 16384;

  AudioDecoder() = default;
  AudioDecoder(const AudioDecoder&) = delete;
  AudioDecoder& operator=(const AudioDecoder&) = delete;
  virtual ~AudioDecoder() = default;

  // A block with no samples is the end.
  virtual AudioBlock next() = 0;
  // In seconds, or 0 if the file doesn't say.
  double duration() const { return duration_; }
  // What was wrong with the file, if anything. Known at the end.
  const std::string& damage() const { return damage_; }
  // The first note stands.
  void note_damage(std::string description) {
    if (damage_.empty()) damage_ = std::move(description);
  }

 protected:
  double duration_ = 0;

 private:
  std::string damage_;
};

// Picks the decoder by the file's content.
std::unique_ptr<AudioDecoder> open_decoder(const platform::InputFile& file);

// These two return null for a file that their library can't read.
std::unique_ptr<AudioDecoder> open_with_sndfile(const platform::InputFile& file);
std::unique_ptr<AudioDecoder> open_with_mpg123(const platform::InputFile& file);
std::unique_ptr<AudioDecoder> open_with_ffmpeg(const platform::InputFile& file);

}  // namespace treadle
