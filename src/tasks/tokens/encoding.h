#pragma once

#include "tasks/tokens/token_model.h"

namespace treadle::tokens {

struct Encoded {
  Tensor states;  // [sequences, width, the model's width], padded with zeros
  Tensor pooled;  // undefined if the model has no pooler
};

// No sequence may be longer than `width`. `token_types` has a list for each, which may be padded,
// or none.
Encoded encode(const TokenModel& model, std::span<const Sequence> sequences,
               std::span<const Ids> token_types, int64_t width, const Monitor& monitor);

// An encoder's output for each clip, [clips, time, size]. Whisper takes [clips, mel bins, frames],
// Wav2Vec2 [clips, 1, samples], and a model with no waveform encoder [clips, frames, size].
Tensor encode_audio(const TokenModel& model, const Tensor& features, const Monitor& monitor);

// Throws an ArgumentError unless it holds floating-point numbers on three axes, none of them empty.
void check_features(const Tensor& features);

}  // namespace treadle::tokens
