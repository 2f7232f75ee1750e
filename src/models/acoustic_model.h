#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "models/transformer.h"
#include "nn/conformer.h"
#include "nn/waveform.h"

namespace treadle {

// A speech model that labels each frame of a clip. A family sets the parts that it has, which are
// in the order of their use.
struct AcousticModel {
  Device device;
  int64_t input_width = 1;  // 1 for samples
  std::optional<WaveformEncoder> waveform;
  Norm feature_norm;  // before this projection
  std::optional<Linear> feature_projection;

  // Wav2Vec2's.
  std::optional<PositionConvolution> position_convolution;
  Transformer transformer;

  // Wav2Vec2-BERT's.
  std::optional<Rotary> rotary;
  std::vector<ConformerLayer> conformer_layers;
  std::optional<FeedForward> last_feed_forward;
  std::optional<Linear> reduction_projection;
  Norm reduction_norm;  // after that projection
  std::vector<ReductionLayer> reduction_layers;

  std::optional<Linear> head;  // without one, the output is the last layer's states

  // The rows of input from one frame of output to the next.
  int64_t hop() const;
  // Of output, for so many rows of input. It is 0 if they are too few.
  int64_t frames_for(int64_t rows) const;
  // Throws an UnsupportedError, which names `origin`, if its frames are beyond the limits.
  void check_frames(std::string_view origin) const;

  // From one clip's float32 [rows, input_width], on any device, to [frames, outputs] on the
  // model's. Another shape, or too few rows, is an ArgumentError.
  Tensor operator()(const Tensor& input) const;
};

}  // namespace treadle
