#include "audio/resampler.h"

#include <soxr.h>

#include <array>

#include "audio/units.h"
#include "core/errors.h"

namespace treadle {

void Resampler::push(std::span<const float> samples, int64_t rate, std::vector<float>& output) {
  if (rate != rate_) flush(output);
  rate_ = rate;
  if (rate == sample_rate) {
    output.insert(output.end(), samples.begin(), samples.end());
    return;
  }
  if (!filter_) {
    soxr_error_t error = nullptr;
    filter_ = {
        soxr_create(static_cast<double>(rate), sample_rate, 1, &error, nullptr, nullptr, nullptr),
        soxr_delete};
    if (error != nullptr) fail<UnsupportedError>("cannot resample from {} Hz: {}", rate, error);
  }
  if (!samples.empty()) process(samples, output);
}

void Resampler::flush(std::vector<float>& output) {
  if (filter_) process({}, output);
  filter_.reset();
}

// Null samples tell soxr that the stream has ended.
void Resampler::process(std::span<const float> samples, std::vector<float>& output) {
  std::array<float, 4096> ready{};
  size_t made = 0;
  do {
    size_t used = 0;
    const soxr_error_t error = soxr_process(filter_.get(), samples.data(), samples.size(), &used,
                                            ready.data(), ready.size(), &made);
    if (error != nullptr) fail<Error>("cannot resample from {} Hz: {}", rate_, error);
    samples = samples.subspan(used);
    output.insert(output.end(), ready.begin(), ready.begin() + static_cast<ptrdiff_t>(made));
  } while (made > 0 || !samples.empty());
}

}  // namespace treadle
