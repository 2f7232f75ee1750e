#include <cmath>

#include "models/config.h"
#include "models/families/bart_layers.h"

namespace treadle {
namespace {

// The position table is computed, so no file bounds its size.
constexpr int64_t max_positions = 16384;

ModelSpec describe(const Json& config) {
  ModelSpec spec = describe_like_bart(config);
  spec.task = Task::translate;
  spec.max_positions = std::min(size_in(config, "max_position_embeddings", 1024), max_positions);
  if (!config["share_encoder_decoder_embeddings"].value_or(true)) {
    spec.vocabulary_size = size_in(config, "decoder_vocab_size", spec.vocabulary_size);
  }
  return spec;
}

// Each row is all the sines and then all the cosines.
Tensor sinusoids(int64_t positions, int64_t width) {
  Tensor table = Tensor::empty({positions, width});
  const int64_t sines = (width + 1) / 2;
  for (int64_t column = 0; column < width; ++column) {
    const auto wave = static_cast<double>(column % sines);
    const double period = std::pow(10000.0, 2 * wave / static_cast<double>(width));
    for (int64_t position = 0; position < positions; ++position) {
      const double angle = static_cast<double>(position) / period;
      table.data<float>()[position * width + column] =
          static_cast<float>(column < sines ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

void load(const Json& config, const Weights& weights, Model& model) {
  model.encoder = load_like_bart(config, weights, "encoder", /*norm_first=*/false);
  model.decoder = load_like_bart(config, weights, "decoder", /*norm_first=*/false);
  model.encoder.position_table =
      weights.place(sinusoids(model.spec.max_positions, model.spec.width));
  model.decoder.position_table = model.encoder.position_table;
  load_bart_vocabulary(config, weights, model);
}

}  // namespace

const Family marian_family{"model.", describe, load};

}  // namespace treadle
