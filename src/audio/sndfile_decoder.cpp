#include <fmt/core.h>
#include <sndfile.h>

#include <algorithm>
#include <exception>
#include <vector>

#include "audio/decoder.h"

namespace treadle {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

// SF_FORMAT_MPEG_LAYER_III, which older headers lack.
constexpr int mp3_encoding = 0x82;

// libsndfile closes a descriptor that it fails to open, even if told not to, so it gets these.
struct Cursor {
  explicit Cursor(const platform::InputFile& source) : file(source) {}

  const platform::InputFile& file;
  sf_count_t offset = 0;
  std::exception_ptr failure;

  static Cursor& of(void* cursor) { return *static_cast<Cursor*>(cursor); }
  static sf_count_t size(void* cursor) { return of(cursor).file.size(); }
  static sf_count_t tell(void* cursor) { return of(cursor).offset; }

  static sf_count_t seek(sf_count_t distance, int whence, void* cursor) {
    const sf_count_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? tell(cursor)
                                                 : size(cursor);
    if (distance < -base || distance > SF_COUNT_MAX - base) return -1;
    return of(cursor).offset = base + distance;
  }

  static sf_count_t read(void* target, sf_count_t count, void* cursor) {
    count = std::min(count, size(cursor) - tell(cursor));
    if (count <= 0) return 0;
    try {
      const std::string bytes = of(cursor).file.read_at(tell(cursor), count);
      of(cursor).offset += std::ssize(bytes);
      return static_cast<sf_count_t>(bytes.copy(static_cast<char*>(target), bytes.size()));
    } catch (...) {
      of(cursor).failure = std::current_exception();
      return 0;
    }
  }
};

class SndfileDecoder final : public AudioDecoder {
 public:
  explicit SndfileDecoder(const platform::InputFile& file) : cursor_(file) {
    sound_.reset(sf_open_virtual(&functions_, SFM_READ, &info_, &cursor_));
    if (sound_ && has_length()) duration_ = static_cast<double>(info_.frames) / info_.samplerate;
  }

  // A WAV file whose header was never filled in has no frames here, but ffmpeg reads it.
  bool is_readable() const {
    return sound_ && info_.frames > 0 && (info_.format & SF_FORMAT_SUBMASK) != mp3_encoding;
  }

  AudioBlock next() override {
    const sf_count_t frames =
        sf_readf_float(sound_.get(), samples_.data(), std::ssize(samples_) / info_.channels);
    if (cursor_.failure) std::rethrow_exception(cursor_.failure);
    frames_read_ += frames;
    if (sf_error(sound_.get()) != SF_ERR_NO_ERROR) note_damage(sf_strerror(sound_.get()));
    if (frames == 0 && has_length() && frames_read_ < info_.frames) {
      note_damage(fmt::format("its header promises {:.1f} s", duration_));
    }
    return {std::span(samples_).first(frames * info_.channels), info_.samplerate, info_.channels};
  }

 private:
  bool has_length() const { return info_.frames != SF_COUNT_MAX; }

  Cursor cursor_;
  SF_VIRTUAL_IO functions_{Cursor::size, Cursor::seek, Cursor::read, nullptr, Cursor::tell};
  SF_INFO info_{};
  SoundFile sound_{nullptr, sf_close};
  std::vector<float> samples_ = std::vector<float>(block_samples);
  sf_count_t frames_read_ = 0;
};

}  // namespace

std::unique_ptr<AudioDecoder> open_with_sndfile(const platform::InputFile& file) {
  auto decoder = std::make_unique<SndfileDecoder>(file);
  return decoder->is_readable() ? std::move(decoder) : nullptr;
}

}  // namespace treadle
