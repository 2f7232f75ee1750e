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
  int64_t junk_bytes = 0;  // between frames, and not in tags
};

bool starts_tag(std::string_view bytes) {
  return bytes.starts_with("ID3") || bytes.starts_with("TAG") || bytes.starts_with("APE");
}

// Walks the frames without decoding them.
Lengths measure(const platform::InputFile& file) {
  const Handle handle = open_handle(file);
  Lengths lengths;
  int64_t last_end = 0;
  for (int status = mpg123_framebyframe_next(handle.get());
       status == MPG123_OK || status == MPG123_NEW_FORMAT;
       status = mpg123_framebyframe_next(handle.get())) {
    long delay = -1;
    if (lengths.real == 0) mpg123_getstate(handle.get(), MPG123_ENC_DELAY, &delay, nullptr);
    const double frame_seconds = mpg123_tpf(handle.get());
    if (delay >= 0) {
      lengths.stated = static_cast<double>(mpg123_framelength(handle.get())) * frame_seconds;
    }
    lengths.real += frame_seconds;

    constexpr int64_t header_bytes = 4;
    const int64_t start = mpg123_framepos(handle.get());
    if (last_end > 0 && start > last_end && !starts_tag(file.read_at(last_end, 3))) {
      lengths.junk_bytes += start - last_end;
    }
    size_t body_bytes = 0;
    mpg123_framedata(handle.get(), nullptr, nullptr, &body_bytes);
    last_end = start + header_bytes + static_cast<int64_t>(body_bytes);
  }
  return lengths;
}

class Mp3Decoder final : public AudioDecoder {
 public:
  Mp3Decoder(const platform::InputFile& file, Lengths lengths) : handle_(open_handle(file)) {
    constexpr double tolerance = 0.2;
    duration_ = lengths.real;
    if (lengths.stated > lengths.real + tolerance) {
      note_damage(fmt::format("its header promises {:.1f} s", lengths.stated));
    } else if (lengths.junk_bytes > 0) {
      note_damage(fmt::format("{} bytes in it are not audio", lengths.junk_bytes));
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
        if (status != MPG123_DONE) note_damage(mpg123_strerror(handle_.get()));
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
  const Lengths lengths = measure(file);
  return lengths.real > 0 ? std::make_unique<Mp3Decoder>(file, lengths) : nullptr;
}

}  // namespace treadle
