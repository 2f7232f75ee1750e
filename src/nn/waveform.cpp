#include "nn/waveform.h"

#include <algorithm>
#include <cmath>

#include "backends/backends.h"
#include "ops/activate.h"
#include "ops/rows.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle {
namespace {

constexpr double clip_norm_epsilon = 1e-5;
// The first layer has 64 rows for each frame, so a clip goes through the layers in blocks.
constexpr int64_t cpu_block_frames = 64;
constexpr int64_t gpu_block_frames = 512;

Linear packed(const Tensor& filters, const Tensor& bias, WeightType type, Device device) {
  return {backend_for(device).adopt(pack_weight({&filters, 1}, type)), to_device(bias, device)};
}

// Of the samples under each tap, over all of a convolution's windows.
struct WindowMoments {
  WindowMoments(std::span<const float> samples, int64_t taps, int64_t stride)
      : means(taps), covariances(taps * taps) {
    const int64_t windows = (std::ssize(samples) - taps) / stride + 1;
    for (int64_t window = 0; window < windows; ++window) {
      const float* heard = &samples[window * stride];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double sample = heard[tap];
        means[tap] += sample;
        for (int64_t other = 0; other < taps; ++other) {
          covariances[tap * taps + other] += sample * heard[other];
        }
      }
    }
    for (double& mean : means) mean /= static_cast<double>(windows);
    for (int64_t pair = 0; pair < taps * taps; ++pair) {
      covariances[pair] /= static_cast<double>(windows);
      covariances[pair] -= means[pair / taps] * means[pair % taps];
    }
  }

  std::vector<double> means;
  std::vector<double> covariances;
};

// A channel is linear in its window, so its mean and variance follow from the windows'. The norm
// then becomes part of the filters, and the clip's channels are never all in memory.
Linear normalized_filters(const WaveformEncoder::ClipNorm& norm, const Tensor& samples,
                          int64_t stride, Device device) {
  const int64_t taps = norm.filters.size(1);
  const WindowMoments moments(to_vector<float>(samples), taps, stride);
  const Tensor filters = Tensor::empty(norm.filters.shape());
  const Tensor bias = Tensor::empty(norm.bias.shape());
  for (int64_t channel = 0; channel < filters.size(0); ++channel) {
    const float* weights = norm.filters.data<float>() + channel * taps;
    double mean = 0;
    double variance = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      mean += weights[tap] * moments.means[tap];
      for (int64_t other = 0; other < taps; ++other) {
        variance += moments.covariances[tap * taps + other] * weights[tap] * weights[other];
      }
    }
    const double scale =
        norm.gain.data<float>()[channel] / std::sqrt(std::max(variance, 0.0) + clip_norm_epsilon);
    std::transform(weights, weights + taps, filters.data<float>() + channel * taps,
                   [&](float weight) { return static_cast<float>(weight * scale); });
    bias.data<float>()[channel] =
        static_cast<float>(norm.bias.data<float>()[channel] - mean * scale);
  }
  return packed(filters, bias, WeightType::float32, device);
}

}  // namespace

int64_t WaveformEncoder::hop() const {
  int64_t samples = 1;
  for (const Layer& layer : layers) samples = std::min(samples * layer.stride, max_reach + 1);
  return samples;
}

int64_t WaveformEncoder::reach() const {
  int64_t samples = 1;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    samples = std::min((samples - 1) * layer->stride + layer->taps, max_reach + 1);
  }
  return samples;
}

Tensor WaveformEncoder::operator()(const Tensor& samples, Device device) const {
  const Linear first = clip_norm ? normalized_filters(*clip_norm, samples, layers[0].stride, device)
                                 : layers[0].filters;
  const Tensor placed = to_device(samples, device);
  const int64_t frames = (samples.size(0) - reach()) / hop() + 1;
  const int64_t block = device.is_cpu() ? cpu_block_frames : gpu_block_frames;
  Tensors blocks;
  for (int64_t begin = 0; begin < frames; begin += block) {
    const int64_t last = std::min(begin + block, frames) - 1;
    Tensor x = slice(placed, 0, begin * hop(), last * hop() + reach());
    for (const Layer& layer : layers) {
      const Linear& filters = &layer == layers.data() ? first : layer.filters;
      x = conv1d(x, filters.weight, {.stride = layer.stride},
                 {.bias = filters.bias, .activation = layer.norm ? Activation::none : activation});
      if (layer.norm) x = activate((*layer.norm)(x), activation);
    }
    blocks.push_back(std::move(x));
  }
  return contiguous(concat(blocks, 0));
}

PositionConvolution::PositionConvolution(const Tensor& filters, const Tensor& bias,
                                         Activation activation, WeightType type, Device device)
    : taps_(filters.size(2)), activation_(activation) {
  const int64_t channels = filters.size(1);
  for (int64_t first = 0; first < filters.size(0); first += channels) {
    // conv1d wants the channels innermost.
    const Tensor group = to_float32(swapaxes(slice(filters, 0, first, first + channels), 1, 2));
    groups_.push_back(packed(reshape(group, {channels, taps_ * channels}),
                             slice(bias, 0, first, first + channels), type, device));
  }
}

Tensor PositionConvolution::operator()(const Tensor& x) const {
  Tensors parts;
  for (const Linear& group : groups_) {
    const int64_t first = std::ssize(parts) * group.weight.outputs;
    const Tensor sums =
        conv1d(slice(x, 1, first, first + group.weight.outputs), group.weight,
               {.padding = taps_ / 2}, {.bias = group.bias, .activation = activation_});
    parts.push_back(slice(sums, 0, 0, x.size(0)));  // an even number of taps gives a row too many
  }
  return contiguous(x + concat(parts, 1));
}

}  // namespace treadle
