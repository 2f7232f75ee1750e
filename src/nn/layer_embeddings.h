#pragma once

#include <vector>

#include "nn/layers.h"

namespace treadle {

// A further, narrow embedding of each token for each layer, as in the small Gemma 4 models.
struct LayerEmbeddings {
  // Adds a layer's embedding to the layer's output.
  struct Feed {
    Dense gate;
    Linear output;
    Norm norm;

    Tensor operator()(const Tensor& x, const Tensor& embedding) const;
  };

  PackedWeight table;  // [tokens, layers × size]
  Linear project;      // from the token's main embedding
  Norm norm;           // of each layer's part of that
  std::vector<Feed> feeds;

  // [rows, layers, size], for the step's tokens, whose main embeddings are `x`.
  Tensor operator()(const Tensor& x, const Step& step) const;
};

}  // namespace treadle
