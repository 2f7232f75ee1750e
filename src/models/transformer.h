#pragma once

#include <optional>
#include <vector>

#include "nn/layer_embeddings.h"
#include "nn/layers.h"
#include "nn/mamba_layer.h"
#include "nn/rotary.h"

namespace treadle {

// An encoder or a decoder. A family sets the parts that it has, which are in the order of their
// use.
struct Transformer {
  PackedWeight token_table;
  float token_scale = 1;
  bool zero_first_embedding = false;  // position 0 embeds as zeros, whatever its token
  std::optional<Linear> project_in;
  Tensor token_type_table;  // [types, width]
  Tensor position_table;    // [positions, width]
  std::optional<Norm> embedding_norm;
  std::vector<Rotary> rotaries;  // at most Placement::max_rotaries
  Tensor relative_bias;
  Tensor slopes;  // ALiBi's
  std::vector<TransformerLayer> layers;
  std::optional<LayerEmbeddings> layer_embeddings;
  std::vector<MambaLayer> mamba_layers;
  std::optional<Norm> final_norm;
  std::optional<Linear> project_out;
  float output_scale = 1;

  // The rows of the token table that the int32 `ids` name.
  Tensor embed(const Tensor& ids) const;
  // The hidden states of the step's tokens.
  Tensor operator()(const Step& step) const;
  // The same for rows that are embedded already.
  Tensor operator()(Tensor x, const Step& step) const;
};

}  // namespace treadle
