#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audio/units.h"

namespace treadle {

inline constexpr int fourier_samples = 400;
inline constexpr int spectrum_bins = fourier_samples / 2 + 1;
inline constexpr int hertz_per_bin = sample_rate / fourier_samples;

// Weights for consecutive bins of a power spectrum.
struct SpectrumFilter {
  int first_bin = 0;
  std::vector<float> weights;
};

// The energy that passes each filter in each of the first `frames` frames: [frames, filters].
// Frame i is the Hann-windowed samples around sample i * frame_samples. The signal is `samples`,
// padded with zeros to `length`, and mirrored beyond both ends.
std::vector<float> filter_energies(std::span<const float> samples, int64_t length, int64_t frames,
                                   std::span<const SpectrumFilter> filters);

}  // namespace treadle
