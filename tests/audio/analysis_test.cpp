#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>

#include "audio/mel.h"
#include "audio/windows.h"

namespace treadle {
namespace {

constexpr double pi = std::numbers::pi;
using Samples = std::vector<float>;

Samples operator+(Samples first, const Samples& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Samples silence(double seconds) {
  return Samples(std::lround(seconds * 16000));
}

// `memory` near 1 makes it rumble.
Samples noise(double seconds, float level, float memory = 0) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> draw(-level, level);
  Samples samples = silence(seconds);
  float last = 0;
  for (float& sample : samples) sample = last = memory * last + draw(random);
  return samples;
}

// Five bursts a second, with gaps too short to be pauses.
Samples syllables(double seconds) {
  Samples samples = noise(seconds, 0.2F);
  for (size_t index = 0; index < samples.size(); ++index) {
    if (index % 3200 >= 2000) samples[index] = 0;
  }
  return samples;
}

Samples spoken_sample() {
  Samples samples;
  AudioReader(std::filesystem::path(TREADLE_SOURCE_DIR "/samples/talk.mp3")).fill(samples, 1 << 20);
  return samples;
}

std::vector<AudioWindow> cut(const Samples& samples, bool skip_silence) {
  std::vector<AudioWindow> windows;
  for (WindowCutter cutter(samples, skip_silence); !cutter.ended();) {
    if (std::optional<AudioWindow> window = cutter.advance()) windows.push_back(*window);
  }
  return windows;
}

int64_t active_frames(const Samples& samples) {
  const Activity activity = Activity::detect(samples);
  return activity.count(0, activity.frames());
}

// One frame's features by their definition, in float64, without the floor.
std::vector<double> reference_features(const Samples& samples, int frame, int bins) {
  const auto hertz_at = [&](int edge) {
    const double mels = (15 + 27 * std::log(8) / std::log(6.4)) * edge / (bins + 1);
    return mels < 15 ? mels * 200 / 3 : 1000 * std::exp((mels - 15) * std::log(6.4) / 27);
  };
  std::vector<double> features(bins);
  for (int bin = 0; bin <= 200; ++bin) {
    std::complex<double> sum;
    for (int index = 0; index < 400; ++index) {
      const int position = 479999 - std::abs(479999 - std::abs(frame * 160 - 200 + index));
      const double sample = position < std::ssize(samples) ? samples[position] : 0;
      sum += sample * std::pow(std::sin(pi * index / 400), 2) *
             std::polar(1.0, pi * bin * index / 200);
    }
    for (int mel = 0; mel < bins; ++mel) {
      const double rising = (bin * 40 - hertz_at(mel)) / (hertz_at(mel + 1) - hertz_at(mel));
      const double falling =
          (hertz_at(mel + 2) - bin * 40) / (hertz_at(mel + 2) - hertz_at(mel + 1));
      features[mel] += std::norm(sum) * std::max(0.0, std::min(rising, falling)) * 2 /
                       (hertz_at(mel + 2) - hertz_at(mel));
    }
  }
  for (double& feature : features) feature = (std::log10(feature) + 4) / 4;
  return features;
}

void expect_reference_features(const Samples& samples, int bins, const std::vector<int>& frames) {
  const Tensor features = log_mel_features(samples, bins);
  ASSERT_EQ(features.shape(), Shape({3000, bins}));
  const float* values = features.data<float>();
  const float peak = *std::max_element(values, values + features.element_count());
  const double floor = std::max(peak - 2.0, -1.5);
  for (const int frame : frames) {
    const std::vector<double> expected = reference_features(samples, frame, bins);
    for (int mel = 0; mel < bins; ++mel) {
      ASSERT_NEAR(values[frame * bins + mel], std::max(expected[mel], floor), 1e-4)
          << "frame " << frame << ", bin " << mel;
    }
  }
}

TEST(Mel, MatchesTheDefinitionInFloat64) {
  expect_reference_features(spoken_sample(), 80, {0, 41, 102, 2999});
  expect_reference_features(noise(31, 0.1F, 0.9F), 128, {0, 1, 1502, 2999});
  expect_reference_features(noise(1.003, 0.1F), 80, {99, 100, 101, 102});
  expect_reference_features({0.5F}, 80, {0, 1, 2});
}

TEST(Mel, NoSamplesGiveTheFloor) {
  EXPECT_FLOAT_EQ(log_mel_features({}, 80).data<float>()[12345], -1.5F);
}

TEST(Activity, SteadySoundsAndClicksAreNotSpeech) {
  Samples hum = silence(3);
  for (size_t index = 0; index < hum.size(); ++index) hum[index] = 0.3 * std::sin(0.2 * index);
  EXPECT_EQ(active_frames(silence(2) + noise(3, 0.3F) + silence(2) + noise(3, 0.01F, 0.99F)), 0);
  EXPECT_EQ(active_frames(silence(1) + noise(0.005, 0.9F) + silence(1)), 0);
  EXPECT_EQ(active_frames(hum), 0);
}

TEST(Activity, SpeechIsFoundWhenQuietOrInNoise) {
  Samples quiet = spoken_sample();
  Samples noisy = noise(static_cast<double>(quiet.size()) / 16000, 0.15F);
  for (size_t index = 0; index < quiet.size(); ++index) {
    noisy[index] += quiet[index];
    quiet[index] *= 0.01F;
  }
  const int64_t frames = std::ssize(quiet) / 160;
  EXPECT_GT(active_frames(quiet), frames / 2);
  EXPECT_GT(active_frames(noisy), frames / 3);
}

TEST(Windows, EndInALatePauseAndCoverEverySample) {
  const Samples samples = syllables(26) + silence(0.6) + syllables(8.003);
  const std::vector<AudioWindow> windows = cut(samples, false);
  ASSERT_EQ(windows.size(), 2);
  EXPECT_NEAR(windows[1].first_frame, 2630, 25);
  EXPECT_EQ(windows[0].samples + windows[1].samples, samples);
}

TEST(Windows, ThirtySecondsOrLessStayWhole) {
  for (const Samples& samples : {Samples(1), Samples(160), syllables(30)}) {
    const std::vector<AudioWindow> windows = cut(samples, false);
    ASSERT_EQ(windows.size(), 1);
    EXPECT_EQ(windows[0].samples, samples);
  }
  EXPECT_TRUE(cut({}, false).empty());
}

TEST(Windows, SpeechAtTheFirstSampleGetsASilentLead) {
  const AudioWindow window = cut(syllables(1), true).at(0);
  EXPECT_NEAR(window.activity.onset(0, window.frames()), AudioWindow::lead, 3);
  EXPECT_EQ(window.seconds_at(0), 0);
  EXPECT_EQ(window.seconds_at(window.frames()), 1);
}

TEST(Windows, SkippedSilenceAndNoiseKeepTheirTime) {
  const std::vector<AudioWindow> windows =
      cut(noise(30.2, 0.1F) + silence(4.8) + syllables(2) + silence(31) + syllables(1), true);
  ASSERT_EQ(windows.size(), 2);
  EXPECT_NEAR(windows[0].first_frame, 3500 - AudioWindow::lead, 3);
  EXPECT_NEAR(windows[0].frames(), AudioWindow::lead + 193 + AudioWindow::trail, 5);
  EXPECT_NEAR(windows[1].first_frame, 6800 - AudioWindow::lead, 3);
}

}  // namespace
}  // namespace treadle
