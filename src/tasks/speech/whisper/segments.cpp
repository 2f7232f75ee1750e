#include "tasks/speech/whisper/segments.h"

#include <algorithm>

#include "core/function_ref.h"

namespace treadle {
namespace {

// How many frames at one end of a range to drop. `is_active` counts from that end inwards. Besides
// silence, that is the scrap of a neighbour's speech that reaches in and is followed by a pause.
int64_t frames_to_drop(int64_t size, int64_t active_frames, FunctionRef<bool(int64_t)> is_active) {
  constexpr int64_t longest_scrap = 60;
  constexpr int64_t shortest_pause = 30;
  constexpr int64_t margin = 8;
  bool has_neighbour = false;
  for (int64_t frame = -shortest_pause; frame < 0; ++frame) has_neighbour |= is_active(frame);

  int64_t start = 0;
  int64_t seen = 0;
  for (int64_t frame = 0, quiet_since = 0; frame < size; ++frame) {
    if (!is_active(frame)) continue;
    const bool after_scrap = has_neighbour && frame - quiet_since >= shortest_pause &&
                             quiet_since <= longest_scrap && 2 * seen < active_frames;
    if (seen == 0 || after_scrap) start = frame;
    quiet_since = frame + 1;
    ++seen;
  }
  return std::max<int64_t>(0, start - margin);
}

}  // namespace

WindowText split_at_timestamps(std::span<const int32_t> tokens, int32_t first_timestamp,
                               int64_t frames) {
  WindowText text;
  int64_t now = 0;
  for (const int32_t token : tokens) {
    if (token < first_timestamp) {
      if (!text.open) text.open = TimedTokens{.frames = {now, frames}};
      text.open->tokens.push_back(token);
      continue;
    }
    now = std::clamp((token - first_timestamp) * frames_per_step, now, frames);
    if (text.open && !text.open->tokens.empty()) {
      text.closed.push_back({{text.open->frames.begin, now}, std::move(text.open->tokens)});
      text.open.reset();
    } else {
      text.open = TimedTokens{.frames = {now, frames}};
    }
  }
  return text;
}

FrameRange fit_to_speech(FrameRange range, const Activity& activity) {
  const int64_t size = range.end - range.begin;
  const int64_t active = activity.count(range.begin, range.end);
  const auto forwards = [&](int64_t frame) { return activity.at(range.begin + frame); };
  const auto backwards = [&](int64_t frame) { return activity.at(range.end - 1 - frame); };
  return {range.begin + frames_to_drop(size, active, forwards),
          range.end - frames_to_drop(size, active, backwards)};
}

}  // namespace treadle
