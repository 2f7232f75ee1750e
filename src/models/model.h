#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/transformer.h"
#include "treadle/device.h"

namespace treadle {

enum class Task : uint8_t { translate, generate, transcribe, embed };

std::string_view name_of(Task task);

// What a model's config says of it.
struct ModelSpec {
  std::string family;
  Task task = Task::generate;
  int64_t width = 0;
  int64_t heads = 0;  // the decoder's, if there is one
  int64_t encoder_layers = 0;
  int64_t decoder_layers = 0;
  int64_t vocabulary_size = 0;  // of the output, if there is one
  int64_t max_positions = 0;
  bool relative_positions = false;  // then `max_positions` is only the length it was trained on
  bool recurrent = false;           // then it has no context to fill
  // Whisper's input is always [2 × audio_positions, mel_bins].
  int64_t mel_bins = 0;
  int64_t audio_positions = 0;
};

// An encoder's output as cross-attention reads it. Copies share the pages.
using Memory = KvCache;

// The weights of any family. Immutable once loaded, so any number of threads may run it.
struct Model {
  ModelSpec spec;
  Transformer encoder;
  Transformer decoder;
  Linear head;               // from the decoder's states to logits
  std::vector<Linear> stem;  // Whisper's two convolutions
  KvLayout cache_layout;
  int64_t state_size = 0;  // the floats that a recurrent model keeps for each sequence
  DType encoder_page_dtype = DType::float32;
  Device device;
  std::optional<Stream> stream;  // on a GPU, the one that was current at loading

  // While the result lives, this thread's work goes to the model's stream. Whatever touches a cache
  // holds one, so that it needn't matter which thread ran the step before.
  [[nodiscard]] std::optional<StreamScope> use_stream() const;
  // One with no rows yet, for the decoder.
  Step new_step() const;

  // The encoder's states for the sequences, one after another: [tokens, width].
  Tensor encode(std::span<const std::span<const int32_t>> sequences) const;
  // Encodes each source for the decoder.
  std::vector<Memory> remember(std::span<const std::span<const int32_t>> sources) const;
  // Encodes one window of log-mel features for the decoder.
  Memory remember_audio(const Tensor& features) const;
};

}  // namespace treadle
