#include "audio/activity.h"

#include <algorithm>
#include <array>

#include "audio/spectrum.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle {
namespace {

constexpr std::array band_edges{200, 800, 1800, 3600, 6400};  // in Hz
constexpr int64_t median_radius = 4;     // frames; removes clicks, and steadies the level of noise
constexpr int64_t syllable_radius = 50;  // frames
constexpr int64_t shortest_sound = 4;    // frames
// 5 dB. White, pink and brown noise stay below 4 dB in 99.9% of frames.
constexpr float least_rise = 3.16F;
// 85 dB below full scale: sound that is quieter than this makes no rise.
constexpr float quietest_power = 3e-9F;

static_assert(2 * syllable_radius + median_radius + shortest_sound + 2 <= Activity::context_frames);

// Each gives about the power of the signal in its band. Weights rise with frequency, or else a few
// bins of rumble would make up a band's level, which would then waver.
std::vector<SpectrumFilter> band_filters() {
  constexpr float spectrum_gain = 3.0F / 16 * fourier_samples * fourier_samples;
  std::vector<SpectrumFilter> filters;
  for (size_t band = 0; band + 1 < band_edges.size(); ++band) {
    const int first = band_edges[band] / hertz_per_bin;
    const int last = band_edges[band + 1] / hertz_per_bin;
    SpectrumFilter& filter = filters.emplace_back(SpectrumFilter{.first_bin = first});
    for (int bin = first; bin < last; ++bin) {
      filter.weights.push_back(static_cast<float>(2 * bin) / static_cast<float>(first + last) /
                               spectrum_gain);
    }
  }
  return filters;
}

// Replaces each value by a statistic of those within `radius` of it.
std::vector<float> slide(const std::vector<float>& values, int64_t radius,
                         float (*statistic)(std::span<const float>)) {
  std::vector<float> results(values.size());
  constexpr int64_t task_values = 128;
  parallel_ranges(std::ssize(values), task_values, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t begin = std::max<int64_t>(0, index - radius);
      const int64_t end = std::min(std::ssize(values), index + radius + 1);
      results[index] = statistic(std::span(values).subspan(begin, end - begin));
    }
  });
  return results;
}

float least(std::span<const float> values) {
  return std::ranges::min(values);
}
float greatest(std::span<const float> values) {
  return std::ranges::max(values);
}

float median(std::span<const float> values) {
  std::array<float, 2 * median_radius + 1> sorted{};
  std::ranges::partial_sort_copy(values, sorted);
  return sorted[values.size() / 2];
}

void drop_short_runs(std::vector<bool>& active) {
  for (auto begin = active.begin(); begin != active.end();) {
    const auto end = std::find(begin, active.end(), !*begin);
    if (end - begin < shortest_sound) std::fill(begin, end, false);
    begin = end;
  }
}

}  // namespace

Activity Activity::detect(std::span<const float> samples) {
  const int64_t frames = divide_up(std::ssize(samples), frame_samples);
  const std::vector<SpectrumFilter> bands = band_filters();
  const std::vector<float> energies = filter_energies(samples, std::ssize(samples), frames, bands);
  Activity activity;
  activity.active_.resize(frames);
  for (size_t band = 0; band < bands.size(); ++band) {
    std::vector<float> level(frames);
    for (int64_t frame = 0; frame < frames; ++frame) {
      level[frame] = energies[frame * bands.size() + band] + quietest_power;
    }
    level = slide(level, median_radius, median);
    // A morphological opening: it cuts off every peak that is narrower than a second, and follows
    // wider ones, such as a burst of noise, right to their edges.
    const std::vector<float> background =
        slide(slide(level, syllable_radius, least), syllable_radius, greatest);
    for (int64_t frame = 0; frame < frames; ++frame) {
      if (level[frame] > least_rise * background[frame]) activity.active_[frame] = true;
    }
  }
  drop_short_runs(activity.active_);
  return activity;
}

Activity Activity::slice(int64_t begin, int64_t end) const {
  Activity part;
  for (int64_t frame = begin; frame < end; ++frame) part.active_.push_back(at(frame));
  return part;
}

int64_t Activity::count(int64_t begin, int64_t end) const {
  int64_t total = 0;
  for (int64_t frame = begin; frame < end; ++frame) total += at(frame) ? 1 : 0;
  return total;
}

int64_t Activity::onset(int64_t begin, int64_t end) const {
  while (begin < end && !at(begin)) ++begin;
  return begin;
}

int64_t Activity::offset(int64_t begin, int64_t end) const {
  while (end > begin && !at(end - 1)) --end;
  return end;
}

}  // namespace treadle
