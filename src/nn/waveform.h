#pragma once

// Wav2Vec2's convolutions.

#include <optional>
#include <vector>

#include "nn/layers.h"

namespace treadle {

// Turns samples into frames, through convolutions with no padding.
struct WaveformEncoder {
  struct Layer {
    Linear filters;
    int64_t taps = 1;
    int64_t stride = 1;
    std::optional<Norm> norm;  // of each frame
  };
  // In place of the first layer's filters, where each channel is normalized over the whole clip.
  // These lie on the CPU.
  struct ClipNorm {
    Tensor filters;  // [channels, taps]
    Tensor gain;
    Tensor bias;
  };

  // No frame may start later than this after the one before, nor hear more samples.
  static constexpr int64_t max_reach = 16000;
  static constexpr int64_t max_first_taps = 256;

  std::vector<Layer> layers;
  std::optional<ClipNorm> clip_norm;
  Activation activation = Activation::gelu;

  // The samples from one frame to the next, and those that a frame hears. Neither is counted far
  // past `max_reach`.
  int64_t hop() const;
  int64_t reach() const;
  // From [samples, 1], at least `reach()` of them, to [frames, channels] on `device`.
  Tensor operator()(const Tensor& samples, Device device) const;
};

// Tells frames where they are, by adding a wide grouped convolution of their neighbours.
class PositionConvolution {
 public:
  // Both are float32 on the CPU: [width, width / groups, taps], and [width].
  PositionConvolution(const Tensor& filters, const Tensor& bias, Activation activation,
                      WeightType type, Device device);

  Tensor operator()(const Tensor& x) const;

 private:
  std::vector<Linear> groups_;
  int64_t taps_;
  Activation activation_;
};

}  // namespace treadle
