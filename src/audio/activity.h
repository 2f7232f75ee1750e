#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace treadle {

// Which frames of some audio may hold speech. Ranges of frames are half-open, and may reach past
// either end, where nothing is active.
class Activity {
 public:
  // A frame's verdict depends on this many frames to either side.
  static constexpr int64_t context_frames = 120;

  Activity() = default;
  // A frame is active if the level in some band rises and falls again within a second, as syllables
  // do. Silence, clicks, and steady noise or tones of any loudness are not; music often is.
  static Activity detect(std::span<const float> samples);

  int64_t frames() const { return std::ssize(active_); }
  bool at(int64_t frame) const { return frame >= 0 && frame < frames() && active_[frame]; }
  Activity slice(int64_t begin, int64_t end) const;
  int64_t count(int64_t begin, int64_t end) const;
  // The first active frame of a range, or `end`.
  int64_t onset(int64_t begin, int64_t end) const;
  // The frame after the last active one of a range, or `begin`.
  int64_t offset(int64_t begin, int64_t end) const;

 private:
  std::vector<bool> active_;
};

}  // namespace treadle
