#include "models/acoustic_model.h"

#include <algorithm>

#include "core/errors.h"
#include "core/profile/events.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr int64_t max_reduction = 32;

Tensor conform(const AcousticModel& model, Tensor x, const Step& step) {
  Tensor places;
  if (model.rotary) {
    places = model.rotary->angles(Tensor::of(step.positions, {step.rows()}), step);
  } else if (model.conformer_layers.front().attention.distances) {
    places = to_device(distance_sinusoids(x.size(0), x.size(1)), model.device);
  }
  for (const ConformerLayer& layer : model.conformer_layers) x = layer(std::move(x), step, places);
  if (model.last_feed_forward) x = x + (*model.last_feed_forward)(x) * 0.5F;
  if (model.reduction_projection) x = model.reduction_norm((*model.reduction_projection)(x));
  for (const ReductionLayer& layer : model.reduction_layers) x = layer(x);
  return x;
}

}  // namespace

int64_t AcousticModel::hop() const {
  if (waveform) return waveform->hop();
  int64_t rows = 1;
  for (const ReductionLayer& layer : reduction_layers) {
    rows = std::min(rows * layer.stride, max_reduction + 1);
  }
  return rows;
}

int64_t AcousticModel::frames_for(int64_t rows) const {
  if (waveform) return rows < waveform->reach() ? 0 : (rows - waveform->reach()) / hop() + 1;
  for (const ReductionLayer& layer : reduction_layers) rows = layer.frames_after(rows);
  return rows;
}

void AcousticModel::check_frames(std::string_view origin) const {
  if (waveform && std::max(hop(), waveform->reach()) > WaveformEncoder::max_reach) {
    fail<UnsupportedError>("{}: a frame of the convolutions may span at most {} samples", origin,
                           WaveformEncoder::max_reach);
  }
  if (!waveform && hop() > max_reduction) {
    fail<UnsupportedError>("{}: the adapter may join at most {} frames", origin, max_reduction);
  }
}

Tensor AcousticModel::operator()(const Tensor& input) const {
  if (input.rank() != 2 || input.size(1) != input_width || input.dtype() != DType::float32) {
    fail<ArgumentError>("the model takes float32 of shape [time, {}], not {} of shape {}",
                        input_width, name_of(input.dtype()), to_string(input.shape()));
  }
  if (frames_for(input.size(0)) == 0) {
    fail<ArgumentError>("an input of length {} is too short for one frame", input.size(0));
  }
  const profile::Stage stage("encode");
  Tensor x = contiguous(input);
  x = waveform ? (*waveform)(x, device) : to_device(x, device);
  if (feature_projection) x = (*feature_projection)(feature_norm(x));
  if (position_convolution) x = (*position_convolution)(x);
  const Step step = clip_step(x.size(0));
  x = conformer_layers.empty() ? transformer(x, step) : conform(*this, x, step);
  return head ? (*head)(x) : x;
}

}  // namespace treadle
