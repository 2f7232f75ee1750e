// Marian, and the two like it that normalize first: Pegasus, and M2M-100, which NLLB is too. All
// have sinusoids for positions.

#include <algorithm>

#include "models/config.h"
#include "models/families/bart_layers.h"
#include "models/positions.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  ModelSpec spec = describe_like_bart(config);
  spec.task = Task::translate;
  spec.max_positions =
      std::min(size_in(config, "max_position_embeddings", 1024), max_computed_positions);
  if (!config["share_encoder_decoder_embeddings"].value_or(true)) {
    spec.vocabulary_size = size_in(config, "decoder_vocab_size", spec.vocabulary_size);
  }
  return spec;
}

void load_sides(const Json& config, const Weights& weights, Block block,
                const BartDefaults& defaults, Model& model) {
  const auto load_side = [&](const std::string& side) {
    Transformer stack = load_like_bart(config, weights, side, block, defaults);
    if (block == Block::pre_norm) {
      stack.final_norm =
          weights.norm(side + ".layer_norm", model.spec.width, NormKind::layer, 1e-5F);
    }
    return stack;
  };
  model.encoder = load_side("encoder");
  model.decoder = load_side("decoder");
  load_bart_vocabulary(config, weights, model);
}

template <Block Kind>
void load(const Json& config, const Weights& weights, Model& model) {
  load_sides(config, weights, Kind, {}, model);
  model.encoder.position_table = model.decoder.position_table =
      weights.place(sinusoids(model.spec.max_positions, model.spec.width));
}

// Its positions count from after the padding id.
void load_m2m(const Json& config, const Weights& weights, Model& model) {
  load_sides(config, weights, Block::pre_norm, {"relu", /*scaled=*/true}, model);
  const int64_t first = int64_t{config["pad_token_id"].value_or(1)} + 1;
  model.encoder.position_table = model.decoder.position_table =
      weights.place(fairseq_sinusoids(model.spec.max_positions, model.spec.width, first));
}

}  // namespace

const Family marian_family{"model.", describe, load<Block::post_norm>};
const Family pegasus_family{"model.", describe, load<Block::pre_norm>};
const Family m2m_100_family{"model.", describe, load_m2m};

}  // namespace treadle
