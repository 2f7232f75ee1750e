#pragma once

#include <cstdint>

namespace treadle {

// Speech models hear mono audio at this rate, in frames of 10 ms and windows of 30 s.
inline constexpr int sample_rate = 16000;
inline constexpr int64_t frames_per_second = 100;
inline constexpr int64_t frame_samples = sample_rate / frames_per_second;
inline constexpr int64_t window_frames = 30 * frames_per_second;
inline constexpr int64_t window_samples = window_frames * frame_samples;

constexpr double seconds_of(int64_t frames) {
  return static_cast<double>(frames) / frames_per_second;
}

}  // namespace treadle
