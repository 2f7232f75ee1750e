#include <fmt/core.h>
#include <mpg123.h>

#include "audio/decoder.h"

namespace treadle {
namespace {

using Handle = std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)>;

// Decodes to floats at each frame's own rate, and skips any amount of junk, such as the tags
// between joined files.
Handle open_handle(const platform::InputFile& file) {
  Handle handle(mpg123_new(nullptr, nullptr), mpg123_delete);
  if (!handle) throw std::bad_alloc();
  mpg123_param(handle.get(), MPG123_ADD_FLAGS,
               MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0);
  mpg123_param(handle.get(), MPG123_RESYNC_LIMIT, -1, 0);
  mpg123_open_fd(handle.get(), file.rewound_descriptor());
  return handle;
}

struct Lengths {
  double stated = 0;  // by a LAME header; without one, a length is a guess from the first frame
  double real = 0;
};

// Walks the frames without decoding them.
Lengths measure(const platform::InputFile& file) {
  const Handle handle = open_handle(file);
  Lengths seconds;
  for (int status = mpg123_framebyframe_next(handle.get());
       status == MPG123_OK || status == MPG123_NEW_FORMAT;
       status = mpg123_framebyframe_next(handle.get())) {
    long delay = -1;
    if (seconds.real == 0) mpg123_getstate(handle.get(), MPG123_ENC_DELAY, &delay, nullptr);
    const double frame_seconds = mpg123_tpf(handle.get());
    if (delay >= 0) {
      seconds.stated = static_cast<double>(mpg123_framelength(handle.get())) * frame_seconds;
    }
    seconds.real += frame_seconds;
  }
  return seconds;
}

class Mp3Decoder final : public AudioDecoder {
 public:
  Mp3Decoder(const platform::InputFile& file, Lengths seconds) : handle_(open_handle(file)) {
    constexpr double tolerance = 0.2;
    duration_ = seconds.real;
    if (seconds.stated > seconds.real + tolerance) {
      damage_ = fmt::format("its header promises {:.1f} s", seconds.stated);
    }
  }

  AudioBlock next() override {
    for (;;) {
      unsigned char* bytes = nullptr;
      size_t size = 0;
      const int status = mpg123_decode_frame(handle_.get(), nullptr, &bytes, &size);
      if (status == MPG123_NEW_FORMAT) {
        mpg123_getformat(handle_.get(), &rate_, &channels_, nullptr);
      } else if (status != MPG123_OK) {
        if (status != MPG123_DONE && damage_.empty()) damage_ = mpg123_strerror(handle_.get());
        return {};
      } else if (size > 0) {
        return {{reinterpret_cast<const float*>(bytes), size / sizeof(float)}, rate_, channels_};
      }
    }
  }

 private:
  Handle handle_;
  long rate_ = 0;
  int channels_ = 0;
};

}  // namespace

std::unique_ptr<AudioDecoder> open_with_mpg123(const platform::InputFile& file) {
  const Lengths seconds = measure(file);
  return seconds.real > 0 ? std::make_unique<Mp3Decoder>(file, seconds) : nullptr;
}

}  // namespace treadle
