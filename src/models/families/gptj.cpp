// GPT-J, and CodeGen, which fuses its queries, values and keys in four blocks.

#include <fmt/core.h>

#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/rotary.h"

namespace treadle {
namespace {

constexpr int64_t codegen_blocks = 4;

ModelSpec describe(const Json& config) {
  // CodeGen2 has this key, and lays its attention out in a way that only its own code knows.
  require_setting(config, "head_dim", "null");
  return {.task = Task::generate,
          .width = size_in(config, "n_embd"),
          .heads = size_in(config, "n_head"),
          .decoder_layers = size_in(config, "n_layer"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "n_positions", 2048)};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  LayerNames names{
      .prefix = "h",
      .self_attention = {"ln_1", "attn.q_proj", "attn.k_proj", "attn.v_proj", "attn.out_proj"},
      .feed_forward = {.expand = "mlp.fc_in", .contract = "mlp.fc_out"}};
  LayerConfig layers{.count = spec.decoder_layers,
                     .width = spec.width,
                     .inner_width = size_in(config, "n_inner", 4 * spec.width),
                     .attention = heads_in(config, "n_head", spec.width),
                     .activation = activation_in(config, "activation_function", "gelu_new"),
                     .epsilon = config["layer_norm_epsilon"].value_or(1e-5F),
                     .block = Block::parallel_one_norm,
                     .needs_biases = false,
                     .neighbours_turned = size_in(config, "rotary_dim", 64)};
  if (layers.neighbours_turned > layers.attention.head_size) {
    config["rotary_dim"].reject(
        fmt::format("must be at most the size of a head, {}", layers.attention.head_size));
  }
  if (spec.family == "codegen") {
    if (spec.heads % codegen_blocks != 0) config["n_head"].reject("must be a multiple of 4");
    names.self_attention = {.norm = "ln_1", .query = "attn.qkv_proj", .output = "attn.out_proj"};
    layers.fused = {.blocks = codegen_blocks, .values_before_keys = true};
  }

  model.decoder = {
      .rotaries = {make_rotary({layers.neighbours_turned}, model.device, config.origin())},
      .layers = load_layers(weights, names, layers),
      .final_norm = load_norm(weights, "ln_f", layers)};
  load_vocabulary(weights, {{"wte"}}, config["tie_word_embeddings"].value_or(false), model);
}

}  // namespace

const Family gptj_family{"transformer.", describe, load};

}  // namespace treadle
