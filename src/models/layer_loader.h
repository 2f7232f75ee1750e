#pragma once

#include <string>
#include <vector>

#include "models/weights.h"

namespace treadle {

// A family's names for the modules of one layer. What it lacks is left empty.
struct LayerNames {
  struct Attention {
    std::string norm;
    std::string query;  // with no key and value, it holds all three
    std::string key;
    std::string value;
    std::string output;
  };
  struct FeedForward {
    std::string norm;
    std::string gate;
    std::string expand;
    std::string contract;
  };

  std::string prefix;  // a layer's modules are under "<prefix>.<index>."
  Attention self_attention;
  Attention cross_attention;
  FeedForward feed_forward;
  bool transposed = false;
};

struct LayerConfig {
  int64_t count = 0;
  int64_t width = 0;
  int64_t inner_width = 0;
  AttentionShape attention;
  Activation activation = Activation::relu;
  NormKind norm = NormKind::layer;
  float epsilon = 1e-5F;
  bool norm_first = true;
  bool needs_biases = true;  // but for the keys, where a bias changes no weight
  // Keeps attention out of int4, in which encoder-decoder models repeat themselves more often.
  bool sensitive_attention = false;
};

std::vector<TransformerLayer> load_layers(const Weights& weights, const LayerNames& names,
                                          const LayerConfig& config);

}  // namespace treadle
