#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "audio/activity.h"

namespace treadle {

// Whisper's timestamps, and its encoder's positions, count steps of this many frames.
inline constexpr int64_t frames_per_step = 2;
// Fewer active frames than this are taken for a breath, or for the end of the word before.
inline constexpr int64_t shortest_word_frames = 20;

struct FrameRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const FrameRange&) const = default;
};

struct TimedTokens {
  FrameRange frames;  // in the window
  std::vector<int32_t> tokens;
};

struct WindowText {
  std::vector<TimedTokens> closed;
  // A last segment with no closing timestamp, which runs to the window's end. It has no tokens if
  // the model only marked where more speech begins.
  std::optional<TimedTokens> open;
};

// Splits a window's output, in which a timestamp stands on each side of each segment. Times stay
// within the window's `frames`.
WindowText split_at_timestamps(std::span<const int32_t> tokens, int32_t first_timestamp,
                               int64_t frames);

// Whisper tends to start a segment or a word where the last one ended, however long the pause
// between them. This narrows a range to the speech in it, if it has any.
FrameRange fit_to_speech(FrameRange range, const Activity& activity);

}  // namespace treadle
