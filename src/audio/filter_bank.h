#pragma once

// The inputs of speech models that label frames. Both are float32, on the CPU.

#include <span>

#include "treadle/tensor.h"

namespace treadle {

// Wav2Vec2's: [samples, 1], with a mean of 0 and a variance of 1.
Tensor standardized_samples(std::span<const float> samples);

// Wav2Vec2-BERT's: Kaldi's log-mel energies for each whole 25 ms of `samples`, 10 ms apart, with
// each bin standardized over the clip. A row holds `stacked` frames, and those left over are
// dropped: [frames / stacked, stacked × bins].
Tensor filter_bank_features(std::span<const float> samples, int64_t bins, int64_t stacked);

}  // namespace treadle
