#pragma once

#include "backends/backends.h"
#include "models/model.h"
#include "support/gaussian.h"
#include "treadle/values.h"

namespace treadle::testing {

// A small decoder with rotary positions and gated feed-forward layers. With `cross_attention` it
// takes a Memory too.
inline Model random_model(int layers, WeightType type, bool cross_attention = false,
                          Device device = {}) {
  constexpr int64_t width = 32;
  constexpr int64_t vocabulary = 96;
  constexpr AttentionShape shape{.heads = 2, .key_heads = 2, .head_size = 16, .scale = 0.25F};
  unsigned seed = 0;
  const auto weight = [&](int64_t outputs, bool gated = false) {
    std::vector<Tensor> parts(gated ? 2 : 1);
    for (Tensor& part : parts) part = gaussian({outputs, width}, ++seed, 0.3F);
    return backend_for(device).adopt(pack_weight(parts, type, gated));
  };
  const Norm unit_norm{{.epsilon = 1e-5F}};

  Model model{.spec = {.vocabulary_size = vocabulary, .max_positions = 1024},
              .head = {{weight(vocabulary)}},
              .cache_layout = {.layers = layers, .heads = 2, .head_size = 16},
              .device = device};
  model.decoder.token_table = weight(vocabulary);
  model.decoder.rotaries = {{to_device(gaussian({8}, ++seed), device)}};
  model.decoder.final_norm = unit_norm;
  for (int index = 0; index < layers; ++index) {
    TransformerLayer& layer = model.decoder.layers.emplace_back();
    layer.attention_norm = layer.cross_attention_norm = layer.feed_forward_norm = unit_norm;
    layer.self_attention = {{weight(3 * width)}, {weight(width)}, shape, index};
    layer.feed_forward = {{weight(width, true)}, {weight(width)}, Activation::silu};
    if (!cross_attention) continue;
    layer.cross_attention = {{weight(width)}, {weight(2 * width)}, {weight(width)}, shape, index};
  }
  return model;
}

inline Model random_mamba(int layers) {
  constexpr int64_t width = 24;
  constexpr int64_t channels = 150;
  constexpr int64_t size = 4;
  constexpr int64_t rank = 3;
  unsigned seed = 0;
  const auto draw = [&](const Shape& shape) { return gaussian(shape, ++seed, 0.1F); };
  const auto dense = [&](int64_t outputs, int64_t inputs) {
    return Linear{pack_weight(Tensors{draw({outputs, inputs})}, WeightType::int8)};
  };

  Model model{.head = {dense(96, width)}};
  model.decoder.token_table = model.head.weight;
  for (int index = 0; index < layers; ++index) {
    model.decoder.mamba_layers.push_back({.expand = dense(2 * channels, width),
                                          .filter = {draw({4, channels}), draw({channels}), true},
                                          .selection = dense(rank + 2 * size, channels),
                                          .time_step = dense(channels, rank),
                                          .a = draw({size, channels}),
                                          .d = draw({channels}),
                                          .contract = dense(width, channels),
                                          .layer = index});
    model.state_size += model.decoder.mamba_layers.back().state_size();
  }
  return model;
}

}  // namespace treadle::testing
