#pragma once

// What Wav2Vec2 and Wav2Vec2-BERT share.

#include "models/acoustic_model.h"
#include "models/family.h"

namespace treadle {

ModelSpec describe_ctc(const Json& config);

// One with its projection of `features` and its head, which takes `output_width`.
AcousticModel start_acoustic_model(const Json& config, const Weights& weights, const Model& model,
                                   int64_t features, int64_t output_width);

}  // namespace treadle
