#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "audio/activity.h"
#include "audio/reader.h"

namespace treadle {

// At most `window_frames` of a recording.
struct AudioWindow {
  // The quiet that is kept before and after speech, in frames. It holds the softest sounds.
  static constexpr int64_t lead = 25;
  static constexpr int64_t trail = 40;

  int64_t first_frame = 0;  // in the recording; negative if silence was put before it
  std::vector<float> samples;
  Activity activity;  // the last frame may have fewer samples than the others

  int64_t frames() const { return activity.frames(); }
  // The time in the recording of one of the window's frames, or of its end.
  double seconds_at(int64_t frame) const;
  AudioWindow slice(int64_t begin, int64_t end) const;
};

// Cuts a recording at pauses into windows that can be transcribed apart from each other. It holds
// little more than one window at a time.
class WindowCutter {
 public:
  // Unless silence is skipped, the windows cover the whole recording.
  WindowCutter(const Audio& audio, bool skip_silence);

  // Moves on by at most a window's length, and returns nothing if that passed only silence.
  std::optional<AudioWindow> advance();
  bool ended() const;
  // The first frame that is neither in a window nor skipped.
  int64_t position() const { return position_; }
  const AudioReader& reader() const { return reader_; }

 private:
  AudioWindow look_ahead();

  AudioReader reader_;
  bool skip_silence_;
  std::vector<float> buffer_;
  int64_t buffer_frame_ = 0;  // where the buffer starts
  int64_t position_ = 0;
};

}  // namespace treadle
