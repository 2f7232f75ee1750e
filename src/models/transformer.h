#pragma once

#include <optional>
#include <vector>

#include "nn/layers.h"
#include "nn/mamba_layer.h"

namespace treadle {

// An encoder or a decoder. A family sets the parts that it has.
struct Transformer {
  PackedWeight token_table;
  float token_scale = 1;
  Tensor position_table;  // [positions, width]
  Tensor segment_row;     // [1, width], added to every row
  std::optional<Norm> embedding_norm;
  Tensor rotary_frequencies;
  Tensor relative_bias;
  std::vector<TransformerLayer> layers;
  std::vector<MambaLayer> mamba_layers;
  std::optional<Norm> final_norm;

  // The rows of the token table that the int32 `ids` name.
  Tensor embed(const Tensor& ids) const;
  // The hidden states of the step's tokens.
  Tensor operator()(const Step& step) const;
  // The same for rows that are embedded already.
  Tensor operator()(Tensor x, const Step& step) const;
};

}  // namespace treadle
