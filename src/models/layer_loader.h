#pragma once

#include <optional>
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
    std::string output_norm;  // of a sandwich
    std::string query_norm;   // these two are for each head
    std::string key_norm;
  };
  struct FeedForward {
    std::string norm;
    std::string gate;  // if it is also `expand`, that holds both
    std::string expand;
    std::string contract;
    std::string output_norm;
  };

  std::string prefix;  // a layer's modules are under "<prefix>.<index>."
  Attention self_attention;
  Attention cross_attention;
  FeedForward feed_forward;
  bool transposed = false;
};

// A module that holds queries, keys and values has them in equal blocks, each with its share of all
// three.
struct FusedLayout {
  int64_t blocks = 1;
  bool values_before_keys = false;
};

struct LayerConfig {
  int64_t count = 0;
  int64_t width = 0;
  int64_t inner_width = 0;
  AttentionShape attention;
  Activation activation = Activation::relu;
  NormKind norm = NormKind::layer;
  float epsilon = 1e-5F;
  NormWeights norm_weights = NormWeights::usual;
  Block block = Block::pre_norm;
  bool needs_biases = true;  // but for the keys, where a bias changes no weight
  // Keeps attention out of int4, in which encoder-decoder models repeat themselves more often.
  bool sensitive_attention = false;
  FusedLayout fused;
  int64_t neighbours_turned = 0;        // of each head, by a rotary embedding that pairs neighbours
  std::optional<int64_t> memory_width;  // the encoder's, if it differs
  // These are as in SelfAttention.
  bool borrows_keys = false;
  bool reads_memory = false;
};

TransformerLayer load_layer(const Weights& weights, const LayerNames& names,
                            const LayerConfig& config, int64_t index);
std::vector<TransformerLayer> load_layers(const Weights& weights, const LayerNames& names,
                                          const LayerConfig& config);
// A norm like the layers' own.
Norm load_norm(const Weights& weights, const std::string& module, const LayerConfig& config);

}  // namespace treadle
