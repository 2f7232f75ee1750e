#include "audio/mel.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "audio/spectrum.h"
#include "core/profile/events.h"
#include "core/thread_pool.h"

namespace treadle {
namespace {

// Slaney's mel scale is linear up to 1 kHz, and above that grows 6.4 times in 27 mels.
constexpr double knee_hertz = 1000;
constexpr double knee_mels = 15;
constexpr double growth = 6.4;
constexpr double growth_mels = 27;

double hertz_of(double mels) {
  if (mels < knee_mels) return mels * knee_hertz / knee_mels;
  return knee_hertz * std::pow(growth, (mels - knee_mels) / growth_mels);
}

// Triangles of area 1, evenly spaced in mels up to half the sample rate.
std::vector<SpectrumFilter> mel_filters(int64_t count) {
  const double top =
      knee_mels + growth_mels * std::log(sample_rate / 2.0 / knee_hertz) / std::log(growth);
  const double spacing = top / static_cast<double>(count + 1);
  std::vector<SpectrumFilter> filters(count);
  for (int index = 0; index < count; ++index) {
    const double low = hertz_of(spacing * index);
    const double peak = hertz_of(spacing * (index + 1));
    const double high = hertz_of(spacing * (index + 2));
    SpectrumFilter& filter = filters[index];
    filter.first_bin = static_cast<int>(low / hertz_per_bin) + 1;
    for (int hertz = filter.first_bin * hertz_per_bin; hertz < high; hertz += hertz_per_bin) {
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
  return filters;
}

}  // namespace

Tensor log_mel_features(std::span<const float> samples, int64_t mel_bins) {
  const profile::Stage stage("features");
  samples = samples.first(std::min<size_t>(samples.size(), window_samples));
  const std::vector<float> energies =
      filter_energies(samples, window_samples, window_frames, mel_filters(mel_bins));
  // Only the 80 dB below the peak are kept.
  const float floor = std::max(1e-10F, std::ranges::max(energies) * 1e-8F);
  Tensor features = Tensor::empty({window_frames, mel_bins});
  constexpr int64_t task_values = 8192;
  parallel_ranges(std::ssize(energies), task_values, [&](int64_t begin, int64_t end) {
    std::transform(energies.begin() + begin, energies.begin() + end, features.data<float>() + begin,
                   [&](float energy) { return (std::log10(std::max(energy, floor)) + 4) / 4; });
  });
  return features;
}

}  // namespace treadle
