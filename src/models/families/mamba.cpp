#include <fmt/core.h>

#include <cmath>

#include "models/config.h"
#include "models/family.h"
#include "ops/rows.h"
#include "treadle/views.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  require_setting(config, "hidden_act", "\"silu\"");
  return {.task = Task::generate,
          .width = size_in(config, "hidden_size"),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = max_config_size,
          .recurrent = true};
}

// From [channels, size], or [channels, 1, size], to [size, channels].
Tensor by_channel_columns(const Tensor& stored) {
  return to_float32(matrix_transpose(reshape(stored, {stored.size(0), stored.size(-1)})));
}

Tensor negated_exponentials(Tensor values) {
  for (float& value : std::span(values.data<float>(), values.element_count())) {
    value = -std::exp(value);
  }
  return values;
}

MambaLayer load_layer(const Json& config, const Weights& weights, int64_t index, float epsilon) {
  const int64_t width = size_in(config, "hidden_size");
  const int64_t channels =
      size_in(config, "intermediate_size", size_in(config, "expand", 2) * width);
  const int64_t size = size_in(config, "state_size", 16);
  const int64_t taps = size_in(config, "conv_kernel", 4);
  const int64_t usual_rank = divide_up(width, 16);
  const int64_t rank = config["time_step_rank"].dump() == "\"auto\""
                           ? usual_rank
                           : size_in(config, "time_step_rank", usual_rank);
  const bool biased = config["use_bias"].value_or(false);
  const auto named = [&](const char* part) {
    return fmt::format("layers.{}.mixer.{}", index, part);
  };

  // The two small matrices steer the whole state, and int4 would save little on them.
  MambaLayer layer{
      .norm = weights.norm(fmt::format("layers.{}.norm", index), width, NormKind::rms, epsilon),
      .expand = weights.linear({{named("in_proj"), 2 * channels, biased}}, width, {}),
      .filter = {.taps = weights.place(by_channel_columns(
                     weights.host_floats(named("conv1d.weight"), {channels, 1, taps}))),
                 .silu = true},
      .selection =
          weights.linear({{named("x_proj"), rank + 2 * size}}, channels, {.sensitive = true}),
      .time_step = weights.linear({{named("dt_proj"), channels, true}}, rank, {.sensitive = true}),
      .a = weights.place(negated_exponentials(
          by_channel_columns(weights.host_floats(named("A_log"), {channels, size})))),
      .d = weights.floats(named("D"), {channels}),
      .contract = weights.linear({{named("out_proj"), width, biased}}, channels, {}),
      .layer = index};
  if (config["use_conv_bias"].value_or(true)) {
    layer.filter.bias = weights.floats(named("conv1d.bias"), {channels});
  }
  return layer;
}

void load(const Json& config, const Weights& weights, Model& model) {
  const float epsilon = config["layer_norm_epsilon"].value_or(1e-5F);
  for (int64_t index = 0; index < model.spec.decoder_layers; ++index) {
    model.decoder.mamba_layers.push_back(load_layer(config, weights, index, epsilon));
    model.state_size += model.decoder.mamba_layers.back().state_size();
  }
  model.decoder.final_norm = weights.norm("norm_f", model.spec.width, NormKind::rms, epsilon);
  load_vocabulary(weights, {{"embeddings", "embedding"}},
                  config["tie_word_embeddings"].value_or(true), model);
}

}  // namespace

const Family mamba_family{"backbone.", describe, load};

}  // namespace treadle
