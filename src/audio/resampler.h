#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct soxr;

namespace treadle {

// Converts a mono stream to `sample_rate`, with no delay.
class Resampler {
 public:
  // Appends what is ready to `output`. The rate may differ from the last call's.
  void push(std::span<const float> samples, int64_t rate, std::vector<float>& output);
  // Appends what was held back.
  void flush(std::vector<float>& output);

 private:
  void process(std::span<const float> samples, std::vector<float>& output);

  int64_t rate_ = 0;
  std::unique_ptr<soxr, void (*)(soxr*)> filter_{nullptr, nullptr};
};

}  // namespace treadle
