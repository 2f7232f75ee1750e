#include "models/layer_loader.h"

#include <fmt/core.h>

namespace treadle {
namespace {

class LayerLoader {
 public:
  LayerLoader(const Weights& weights, const LayerNames& names, const LayerConfig& config,
              int64_t index)
      : weights_(weights),
        names_(names),
        config_(config),
        index_(index),
        query_width_(config.attention.heads * config.attention.head_size),
        key_width_(config.attention.key_heads * config.attention.head_size) {}

  TransformerLayer load() const {
    TransformerLayer layer{.attention_norm = norm(names_.self_attention.norm),
                           .self_attention = self_attention(names_.self_attention),
                           .feed_forward_norm = norm(names_.feed_forward.norm),
                           .feed_forward = feed_forward(names_.feed_forward),
                           .norm_first = config_.norm_first};
    if (!names_.cross_attention.query.empty()) {
      layer.cross_attention_norm = norm(names_.cross_attention.norm);
      layer.cross_attention = cross_attention(names_.cross_attention);
    }
    return layer;
  }

 private:
  SelfAttention self_attention(const LayerNames::Attention& names) const {
    using Parts = std::vector<Weights::Part>;
    const Parts parts = names.key.empty() ? Parts{{names.query, query_width_ + 2 * key_width_}}
                                          : Parts{{names.query, query_width_},
                                                  {names.key, key_width_},
                                                  {names.value, key_width_}};
    // In int4, this one matrix would cause half of SmolLM2's divergence from float32.
    return {.project = linear(parts, config_.width, {.sensitive = true}),
            .output = projection({{names.output, config_.width}}, query_width_),
            .shape = config_.attention,
            .layer = index_};
  }

  CrossAttention cross_attention(const LayerNames::Attention& names) const {
    return {.query = projection({{names.query, query_width_}}, config_.width),
            .key_value =
                projection({{names.key, key_width_}, {names.value, key_width_}}, config_.width),
            .output = projection({{names.output, config_.width}}, query_width_),
            .shape = config_.attention,
            .layer = index_};
  }

  FeedForward feed_forward(const LayerNames::FeedForward& names) const {
    const bool gated = !names.gate.empty();
    std::vector<Weights::Part> parts{{names.expand, config_.inner_width}};
    if (gated) parts.insert(parts.begin(), {names.gate, config_.inner_width});
    return {.expand = linear(parts, config_.width, {.gated = gated}),
            .contract = linear({{names.contract, config_.width}}, config_.inner_width, {}),
            .activation = config_.activation};
  }

  Linear projection(std::vector<Weights::Part> parts, int64_t inputs) const {
    return linear(std::move(parts), inputs, {.sensitive = config_.sensitive_attention});
  }

  Linear linear(std::vector<Weights::Part> parts, int64_t inputs, Weights::Stored how) const {
    how.transposed = names_.transposed;
    for (Weights::Part& part : parts) {
      part.needs_bias = config_.needs_biases && part.module != names_.self_attention.key &&
                        part.module != names_.cross_attention.key;
      part.module = full_name(part.module);
    }
    return weights_.linear(parts, inputs, how);
  }

  Norm norm(const std::string& module) const {
    return weights_.norm(full_name(module), config_.width, config_.norm, config_.epsilon);
  }

  std::string full_name(const std::string& module) const {
    return fmt::format("{}.{}.{}", names_.prefix, index_, module);
  }

  const Weights& weights_;
  const LayerNames& names_;
  const LayerConfig& config_;
  int64_t index_;
  int64_t query_width_;
  int64_t key_width_;
};

}  // namespace

std::vector<TransformerLayer> load_layers(const Weights& weights, const LayerNames& names,
                                          const LayerConfig& config) {
  std::vector<TransformerLayer> layers;
  for (int64_t index = 0; index < config.count; ++index) {
    layers.push_back(LayerLoader(weights, names, config, index).load());
  }
  return layers;
}

}  // namespace treadle
