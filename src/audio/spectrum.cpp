#include "audio/spectrum.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/thread_pool.h"

namespace treadle {
namespace {

// The 400-point transform is two rounds of 20-point ones, each computed directly. A vector holds
// the same value of several frames, so the arithmetic has no shuffles.
constexpr int radix = 20;
static_assert(radix * radix == fourier_samples);
constexpr int lanes = 4;
using Lanes = float __attribute__((vector_size(lanes * sizeof(float))));
using Frames = std::array<Lanes, fourier_samples>;
using Spectra = std::array<Lanes, spectrum_bins>;

struct Complex {
  Lanes real{};
  Lanes imaginary{};
};

struct Tables {
  std::array<float, fourier_samples> hann{};
  std::array<Complex, fourier_samples> roots{};  // exp(-2πi n / 400)

  Tables() {
    for (int index = 0; index < fourier_samples; ++index) {
      const double angle = 2 * std::numbers::pi * index / fourier_samples;
      hann[index] = static_cast<float>(0.5 - 0.5 * std::cos(angle));
      roots[index].real += static_cast<float>(std::cos(angle));
      roots[index].imaginary -= static_cast<float>(std::sin(angle));
    }
  }
};

int next_root(int root, int step) {
  return root + step < fourier_samples ? root + step : root + step - fourier_samples;
}

Frames windowed_frames(std::span<const float> samples, int64_t length, int64_t first_frame,
                       const Tables& tables) {
  Frames frames{};
  for (int lane = 0; lane < lanes; ++lane) {
    const int64_t start = (first_frame + lane) * frame_samples - fourier_samples / 2;
    for (int index = 0; index < fourier_samples; ++index) {
      int64_t position = std::abs(start + index);
      if (position >= length) position = 2 * (length - 1) - position;
      if (position < 0 || position >= std::ssize(samples)) continue;
      frames[index][lane] = samples[position] * tables.hann[index];
    }
  }
  return frames;
}

Spectra power_spectra(const Frames& frames, const Tables& tables) {
  // partial[j][r] is bin j of the transform of samples r, r + 20, r + 40 and so on. They are real,
  // so the upper bins mirror the lower.
  std::array<std::array<Complex, radix>, radix> partial;
  for (int bin = 0; bin <= radix / 2; ++bin) {
    for (int offset = 0; offset < radix; ++offset) {
      Complex sum;
      for (int index = offset, root = 0; index < fourier_samples; index += radix) {
        sum.real += frames[index] * tables.roots[root].real;
        sum.imaginary += frames[index] * tables.roots[root].imaginary;
        root = next_root(root, bin * radix);
      }
      partial[(radix - bin) % radix][offset] = {sum.real, -sum.imaginary};
      partial[bin][offset] = sum;
    }
  }
  Spectra power;
  for (int bin = 0; bin < spectrum_bins; ++bin) {
    Complex sum;
    int root = 0;
    for (const Complex& term : partial[bin % radix]) {
      const Complex& turn = tables.roots[root];
      sum.real += term.real * turn.real - term.imaginary * turn.imaginary;
      sum.imaginary += term.real * turn.imaginary + term.imaginary * turn.real;
      root = next_root(root, bin);
    }
    power[bin] = sum.real * sum.real + sum.imaginary * sum.imaginary;
  }
  return power;
}

}  // namespace

std::vector<float> filter_energies(std::span<const float> samples, int64_t length, int64_t frames,
                                   std::span<const SpectrumFilter> filters) {
  static const Tables tables;
  std::vector<float> energies(frames * filters.size());
  // Later frames hold only padding.
  const int64_t sounding =
      std::min(frames, (std::ssize(samples) + fourier_samples) / frame_samples + 1);
  parallel_ranges(sounding, lanes, [&](int64_t begin, int64_t end) {
    const Spectra power = power_spectra(windowed_frames(samples, length, begin, tables), tables);
    for (size_t filter = 0; filter < filters.size(); ++filter) {
      Lanes sum{};
      int bin = filters[filter].first_bin;
      for (const float weight : filters[filter].weights) sum += weight * power[bin++];
      for (int64_t frame = begin; frame < end; ++frame) {
        energies[frame * filters.size() + filter] = sum[frame - begin];
      }
    }
  });
  return energies;
}

}  // namespace treadle
