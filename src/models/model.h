#pragma once

#include <cstdint>
#include <map>
#include <memory>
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
  bool ctc = false;  // a speech model with no decoder
};

// An encoder's output as cross-attention reads it. Copies share the pages.
using Memory = KvCache;

struct AcousticModel;
class Relay;

// A checkpoint's matrices, by the names of their tensors.
using PackedMatrices = std::map<std::string, PackedWeight>;

// The weights of any family. Immutable once loaded, so any number of threads may run it.
struct Model {
  ModelSpec spec;
  Transformer encoder;
  Transformer decoder;
  OutputLayer head;
  std::vector<Linear> stem;       // Whisper's two convolutions
  std::optional<Dense> pooler;    // of an encoder's first token
  std::vector<Dense> classifier;  // from an encoder's first token to the labels' logits
  std::shared_ptr<const AcousticModel> acoustic;
  KvLayout cache_layout;
  int64_t state_size = 0;  // the floats that a recurrent model keeps for each sequence
  DType encoder_page_dtype = DType::float32;
  Device device;
  std::optional<gpu::Stream> stream;       // on a GPU, the one that was current at loading
  std::shared_ptr<PackedMatrices> packed;  // if asked for: see LoadOptions
  std::shared_ptr<const Ranks> ranks;      // if this is one rank's share
  std::shared_ptr<Relay> relay;            // on rank 0

  // While the result lives, this thread's work goes to the model's stream. Whatever touches a cache
  // holds one, so that it needn't matter which thread ran the step before.
  [[nodiscard]] std::optional<gpu::StreamScope> use_stream() const;
  // One with no rows yet, for the decoder.
  Step new_step() const;
  // The decoder's states for such a step, with the other ranks' help if it needs that.
  Tensor decode(const Step& step) const;
  // What a cache of so many positions takes.
  int64_t cache_bytes(int64_t positions) const;

  // The encoder's states for the sequences, one after another: [tokens, width]. `token_types` has
  // one for each token, or none.
  Tensor encode(std::span<const std::span<const int32_t>> sequences,
                std::span<const int32_t> token_types = {}) const;
  // The encoder's states for up to one window of log-mel features: a row for every two frames.
  Tensor encode_audio(const Tensor& features) const;
  // For the decoder, from an encoder's states: one for each run of `lengths` rows.
  std::vector<Memory> memories_of(const Tensor& states, std::span<const int64_t> lengths) const;
  // The same for one sequence.
  Memory remember_states(const Tensor& states) const;
  // Encodes each source for the decoder.
  std::vector<Memory> remember(std::span<const std::span<const int32_t>> sources) const;
  // Encodes one window of log-mel features for the decoder.
  Memory remember_audio(const Tensor& features) const;

  // Whether a token's keys are the same in every sequence of up to `length` that starts alike.
  bool rotates_alike(int64_t length) const;
  // Whether the keys in a decoder's `cache` are of no use to a sequence of `length` tokens, because
  // the model rotates long sequences differently from their start.
  bool is_outgrown(const KvCache& cache, int64_t length) const;
  // A cache that holds `tokens`, as the start of a sequence of `length`.
  KvCache read_again(std::span<const int32_t> tokens, int64_t length) const;
};

}  // namespace treadle
