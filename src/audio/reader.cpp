#include "audio/reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/units.h"
#include "core/errors.h"
#include "core/log.h"

namespace treadle {
namespace {

class SampleDecoder final : public AudioDecoder {
 public:
  explicit SampleDecoder(std::span<const float> samples) : rest_(samples) {
    duration_ = static_cast<double>(samples.size()) / sample_rate;
  }

  AudioBlock next() override {
    const std::span<const float> block = rest_.first(std::min(block_samples, rest_.size()));
    rest_ = rest_.subspan(block.size());
    return {block, sample_rate, 1};
  }

 private:
  std::span<const float> rest_;
};

std::optional<platform::InputFile> open_file(const Audio& audio) {
  if (const auto* path = std::get_if<std::filesystem::path>(&audio)) {
    return platform::InputFile::open(*path);
  }
  if (const auto* bytes = std::get_if<AudioBytes>(&audio)) {
    if (!bytes->read) fail<ArgumentError>("{}: AudioBytes has no read function", bytes->name);
    return platform::InputFile::copy_of(bytes->read, bytes->name);
  }
  return std::nullopt;
}

float mean_square(std::span<const float> samples) {
  return std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0F) /
         static_cast<float>(samples.size());
}

// Channels in opposite phase, as from a miswired cable, cancel out in their average.
void undo_cancellation(const AudioBlock& block, std::vector<float>& mono) {
  constexpr float least_share = 0.01F;
  if (block.channels != 2 || mean_square(mono) >= least_share * mean_square(block.samples)) return;
  for (size_t index = 0; index < mono.size(); ++index) mono[index] = block.samples[2 * index];
}

}  // namespace

AudioReader::AudioReader(const Audio& audio)
    : file_(open_file(audio)),
      name_(file_ ? file_->name() : "audio"),
      decoder_(file_ ? open_decoder(*file_)
                     : std::make_unique<SampleDecoder>(std::get<std::span<const float>>(audio))) {}

void AudioReader::fill(std::vector<float>& samples, int64_t count) {
  while (!ended_ && std::ssize(samples) < count) {
    const int64_t size_before = std::ssize(samples);
    const AudioBlock block = decoder_->next();
    ended_ = block.samples.empty();
    if (ended_) {
      resampler_.flush(samples);
    } else {
      downmix(block);
      undo_cancellation(block, mono_);
      resampler_.push(mono_, block.rate, samples);
    }
    samples_read_ += std::ssize(samples) - size_before;
    if (ended_) report_damage();
  }
}

double AudioReader::seconds_read() const {
  return static_cast<double>(samples_read_) / sample_rate;
}

double AudioReader::duration() const {
  if (ended_) return seconds_read();
  return decoder_->duration() > 0 ? std::max(decoder_->duration(), seconds_read()) : 0;
}

void AudioReader::downmix(const AudioBlock& block) {
  if (block.rate < min_rate || block.rate > max_rate) {
    fail<FormatError>("{}: the sample rate is {} Hz, and must be from {} to {}", name_, block.rate,
                      min_rate, max_rate);
  }
  mono_.resize(block.samples.size() / block.channels);
  for (size_t index = 0; index < mono_.size(); ++index) {
    float sum = 0;
    for (const float sample : block.samples.subspan(index * block.channels, block.channels)) {
      sum += sample;
    }
    mono_[index] = sum / static_cast<float>(block.channels);
    if (std::abs(mono_[index]) <= max_amplitude) continue;
    const std::string message = fmt::format(
        "{}: the sample near {:.1f} s is {}; samples must be numbers between -1 and 1", name_,
        seconds_read() + static_cast<double>(index) / static_cast<double>(block.rate),
        std::isnan(sum) ? "NaN" : fmt::format("{}", mono_[index]));
    if (file_) throw FormatError(message);
    throw ArgumentError(message);
  }
}

void AudioReader::report_damage() const {
  const std::string& damage = decoder_->damage();
  if (damage.empty()) return;
  if (samples_read_ == 0) {
    fail<FormatError>("{}: the file is truncated or damaged ({})", name_, damage);
  }
  warn("{}: the file is truncated or damaged ({}); {:.1f} s of it could be read", name_, damage,
       seconds_read());
}

}  // namespace treadle
