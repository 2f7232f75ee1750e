// BART, and mBART, which normalizes first.

#include "models/config.h"
#include "models/families/bart_layers.h"
#include "treadle/views.h"

namespace treadle {
namespace {

constexpr int64_t unused_positions = 2;

ModelSpec describe(const Json& config) {
  ModelSpec spec = describe_like_bart(config);
  spec.task = Task::translate;
  spec.max_positions = size_in(config, "max_position_embeddings", 1024);
  return spec;
}

template <Block Kind>
void load(const Json& config, const Weights& weights, Model& model) {
  const auto load_side = [&](const std::string& side) {
    const int64_t width = model.spec.width;
    const int64_t rows = model.spec.max_positions + unused_positions;
    Transformer stack = load_like_bart(config, weights, side, Kind);
    stack.position_table = slice(weights.floats(side + ".embed_positions.weight", {rows, width}), 0,
                                 unused_positions, rows);
    stack.embedding_norm =
        weights.norm(side + ".layernorm_embedding", width, NormKind::layer, 1e-5F);
    if (Kind == Block::pre_norm) {
      stack.final_norm = weights.norm(side + ".layer_norm", width, NormKind::layer, 1e-5F);
    }
    return stack;
  };
  model.encoder = load_side("encoder");
  model.decoder = load_side("decoder");
  load_bart_vocabulary(config, weights, model);
}

}  // namespace

const Family bart_family{"model.", describe, load<Block::post_norm>};
const Family mbart_family{"model.", describe, load<Block::pre_norm>};

}  // namespace treadle
