#include "audio/filter_bank.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

#include "audio/spectrum.h"
#include "core/profile/events.h"
#include "core/thread_pool.h"

namespace treadle {
namespace {

constexpr int heard_samples = 400;
constexpr int transform_bits = 9;
constexpr int transform_size = 1 << transform_bits;
constexpr double sixteen_bit_scale = 32768;
constexpr double emphasis = 0.97;
constexpr double lowest_hertz = 20;
constexpr double variance_floor = 1e-7;
constexpr int64_t task_frames = 64;

using Values = std::array<double, transform_size>;

struct Tables {
  Values window{};  // Povey's
  Values cosines{};
  Values sines{};
  std::array<int, transform_size> reversed{};

  Tables() {
    constexpr double turn = 2 * std::numbers::pi;
    for (int index = 0; index < transform_size; ++index) {
      window[index] = std::pow(0.5 - 0.5 * std::cos(turn * index / (heard_samples - 1)), 0.85);
      cosines[index] = std::cos(turn * index / transform_size);
      sines[index] = -std::sin(turn * index / transform_size);
      reversed[index] = reversed[index / 2] / 2 + (index % 2 << (transform_bits - 1));
    }
  }
};

double mels_of(double hertz) {
  return 1127 * std::log1p(hertz / 700);
}

// Triangles of height 1, whose sides are straight on the mel scale.
std::vector<SpectrumFilter> mel_filters(int64_t count) {
  const double lowest = mels_of(lowest_hertz);
  const double spacing = (mels_of(sample_rate / 2.0) - lowest) / static_cast<double>(count + 1);
  std::vector<SpectrumFilter> filters(count);
  for (int bin = 0; bin <= transform_size / 2; ++bin) {
    const double place = (mels_of(1.0 * bin * sample_rate / transform_size) - lowest) / spacing;
    for (int index = 0; index < count; ++index) {
      const double height = 1 - std::abs(place - (index + 1));
      if (height <= 0) continue;
      if (filters[index].weights.empty()) filters[index].first_bin = bin;
      filters[index].weights.push_back(static_cast<float>(height));
    }
  }
  return filters;
}

Values power_spectrum(const float* samples) {
  static const Tables tables;
  const double mean = std::accumulate(samples, samples + heard_samples, 0.0) / heard_samples;
  Values real{};
  Values imaginary{};
  for (int index = 0; index < heard_samples; ++index) {
    const double sample =
        samples[index] - mean - emphasis * (samples[std::max(index - 1, 0)] - mean);
    real[tables.reversed[index]] = sample * sixteen_bit_scale * tables.window[index];
  }
  for (int half = 1; half < transform_size; half *= 2) {
    for (int start = 0; start < transform_size; start += 2 * half) {
      for (int low = start, root = 0; low < start + half;
           ++low, root += transform_size / 2 / half) {
        const int high = low + half;
        const double across =
            real[high] * tables.cosines[root] - imaginary[high] * tables.sines[root];
        const double up = real[high] * tables.sines[root] + imaginary[high] * tables.cosines[root];
        real[high] = real[low] - across;
        imaginary[high] = imaginary[low] - up;
        real[low] += across;
        imaginary[low] += up;
      }
    }
  }
  for (int bin = 0; bin <= transform_size / 2; ++bin) {
    real[bin] = real[bin] * real[bin] + imaginary[bin] * imaginary[bin];
  }
  return real;
}

// `count` values, `stride` apart. Their squared deviations are divided by `divisor`.
void standardize(float* values, int64_t count, int64_t stride, int64_t divisor) {
  double mean = 0;
  double squares = 0;
  for (int64_t index = 0; index < count; ++index) mean += values[index * stride];
  mean /= static_cast<double>(std::max<int64_t>(count, 1));
  for (int64_t index = 0; index < count; ++index) {
    squares += (values[index * stride] - mean) * (values[index * stride] - mean);
  }
  const double variance = squares / static_cast<double>(std::max<int64_t>(divisor, 1));
  const double scale = 1 / std::sqrt(variance + variance_floor);
  for (int64_t index = 0; index < count; ++index) {
    values[index * stride] = static_cast<float>((values[index * stride] - mean) * scale);
  }
}

}  // namespace

Tensor standardized_samples(std::span<const float> samples) {
  Tensor input = Tensor::of(samples, {std::ssize(samples), 1});
  standardize(input.data<float>(), input.size(0), 1, input.size(0));
  return input;
}

Tensor filter_bank_features(std::span<const float> samples, int64_t bins, int64_t stacked) {
  const profile::Stage stage("features");
  const int64_t spare = std::ssize(samples) - heard_samples;
  const int64_t frames = spare < 0 ? 0 : spare / frame_samples + 1;
  if (frames < stacked) return Tensor::empty({0, stacked * bins});
  const std::vector<SpectrumFilter> filters = mel_filters(bins);
  const Tensor features = Tensor::empty({frames, bins});
  auto* values = features.data<float>();
  parallel_ranges(frames, task_frames, [&](int64_t begin, int64_t end) {
    for (int64_t frame = begin; frame < end; ++frame) {
      const Values power = power_spectrum(&samples[frame * frame_samples]);
      std::ranges::transform(filters, values + frame * bins, [&](const SpectrumFilter& filter) {
        const double energy = std::inner_product(filter.weights.begin(), filter.weights.end(),
                                                 power.begin() + filter.first_bin, 0.0);
        return static_cast<float>(
            std::log(std::max<double>(energy, std::numeric_limits<float>::epsilon())));
      });
    }
  });
  for (int64_t bin = 0; bin < bins; ++bin) standardize(values + bin, frames, bins, frames - 1);
  return features.as_strided({frames / stacked, stacked * bins}, {stacked * bins, 1});
}

}  // namespace treadle
