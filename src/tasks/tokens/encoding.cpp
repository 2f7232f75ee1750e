#include "tasks/tokens/encoding.h"

#include <utility>

#include "core/errors.h"
#include "core/thread_pool.h"
#include "models/acoustic_model.h"
#include "tasks/encoding/batches.h"
#include "tasks/monitors.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle::tokens {
namespace {

struct Batch {
  std::vector<int64_t> places;
  std::vector<Ids> sequences;
  Ids types;
  int64_t rows = 0;
};

void check_sequence(const Model& model, const Ids& ids, const Ids* types, int64_t index) {
  if (!model.spec.relative_positions && std::ssize(ids) > model.spec.max_positions) {
    fail<ArgumentError>("input {} has {} tokens, but the model takes at most {}", index + 1,
                        ids.size(), model.spec.max_positions);
  }
  if (types == nullptr) return;
  if (types->size() < ids.size()) {
    fail<ArgumentError>("input {} has {} tokens, but {} token types", index + 1, ids.size(),
                        types->size());
  }
  const Tensor& table = model.encoder.token_type_table;
  const int64_t known = table.defined() ? table.size(0) : 1;
  for (const int32_t type : *types) {
    if (type >= 0 && type < known) continue;
    fail<ArgumentError>("input {} has the token type {}, but the model's are 0 to {}", index + 1,
                        type, known - 1);
  }
}

void encode_into(const Model& model, const Batch& batch, const Tensor& padded) {
  const std::vector<std::span<const int32_t>> sequences(batch.sequences.begin(),
                                                        batch.sequences.end());
  const Tensor states = model.encode(sequences, batch.types);
  for (int64_t index = 0, row = 0; index < std::ssize(sequences); ++index) {
    const int64_t length = std::ssize(sequences[index]);
    assign(slice(select(padded, 0, batch.places[index]), 0, 0, length),
           slice(states, 0, row, row + length));
    row += length;
  }
}

}  // namespace

Encoded encode(const TokenModel& model, std::span<const Sequence> sequences,
               std::span<const Ids> token_types, int64_t width, const Monitor& monitor) {
  refuse_recording();
  if (width == 0 || sequences.empty()) fail<ArgumentError>("there are no tokens to encode");
  if (!token_types.empty() && token_types.size() != sequences.size()) {
    fail<ArgumentError>("there are {} inputs, but {} lists of token types", sequences.size(),
                        token_types.size());
  }
  const Model& encoder = model.model();
  const ThreadLimit limit(model.threads);
  const auto scope = encoder.use_stream();
  const int64_t count = std::ssize(sequences);
  Encoded encoded{zeros({count, width, encoder.spec.width}, DType::float32, encoder.device)};
  Batch batch;
  for (int64_t index = 0; index < count; ++index) {
    Ids ids = as_ids(model.vocabulary(), sequences[index]);
    const Ids* types = token_types.empty() ? nullptr : &token_types[index];
    check_sequence(encoder, ids, types, index);
    if (ids.empty()) continue;
    if (types != nullptr) {
      batch.types.insert(batch.types.end(), types->begin(), types->begin() + std::ssize(ids));
    }
    batch.rows += std::ssize(ids);
    batch.places.push_back(index);
    batch.sequences.push_back(std::move(ids));
    if (batch.rows < encoder_batch_tokens(encoder.device)) continue;
    check_cancelled(monitor);
    encode_into(encoder, std::exchange(batch, {}), encoded.states);
  }
  if (batch.rows > 0) encode_into(encoder, batch, encoded.states);
  if (encoder.pooler) encoded.pooled = (*encoder.pooler)(copy(select(encoded.states, 1, 0)));
  return encoded;
}

void check_features(const Tensor& features) {
  if (features.rank() == 3 && features.element_count() > 0 && is_floating(features.dtype())) return;
  fail<ArgumentError>("features must be floats on three axes, none empty, not {} of shape {}",
                      name_of(features.dtype()), to_string(features.shape()));
}

Tensor encode_audio(const TokenModel& model, const Tensor& features, const Monitor& monitor) {
  refuse_recording();
  check_features(features);
  const Model& encoder = model.model();
  const ThreadLimit limit(model.threads);
  const auto scope = encoder.use_stream();
  Tensors outputs;
  for (int64_t index = 0; index < features.size(0); ++index) {
    check_cancelled(monitor);
    const Tensor given = select(features, 0, index);
    const bool time_is_last = !encoder.acoustic || encoder.acoustic->waveform;
    const Tensor clip =
        copy(astype(time_is_last ? matrix_transpose(given) : given, DType::float32));
    outputs.push_back(encoder.acoustic ? (*encoder.acoustic)(clip) : encoder.encode_audio(clip));
  }
  return outputs.size() == 1 ? expand_dims(outputs.front(), 0) : stack(outputs);
}

}  // namespace treadle::tokens
