#pragma once

#include <span>

#include "treadle/tensor.h"

namespace treadle {

// Whisper's input for the first window of `samples`, padded with silence: float32,
// [window_frames, mel_bins].
Tensor log_mel_features(std::span<const float> samples, int64_t mel_bins);

}  // namespace treadle
