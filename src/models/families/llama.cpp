#include <cmath>

#include "models/config.h"
#include "models/family.h"
#include "models/layer_loader.h"
#include "models/rotary.h"

namespace treadle {
namespace {

ModelSpec describe(const Json& config) {
  return {.task = Task::generate,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads"),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size"),
          .max_positions = size_in(config, "max_position_embeddings", 2048)};
}

AttentionShape attention_shape(const Json& config, const ModelSpec& spec) {
  const int64_t key_heads = size_in(config, "num_key_value_heads", spec.heads);
  if (spec.heads % key_heads != 0) {
    config["num_key_value_heads"].reject("must divide \"num_attention_heads\"");
  }
  const int64_t size = size_in(config, "head_dim", spec.width / spec.heads);
  return {spec.heads, key_heads, size, 1 / std::sqrt(static_cast<float>(size))};
}

void load(const Json& config, const Weights& weights, Model& model) {
  const ModelSpec& spec = model.spec;
  const LayerNames names{
      .prefix = "layers",
      .self_attention = {"input_layernorm", "self_attn.q_proj", "self_attn.k_proj",
                         "self_attn.v_proj", "self_attn.o_proj"},
      .feed_forward = {"post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj",
                       "mlp.down_proj"}};
  const LayerConfig layers{.count = spec.decoder_layers,
                           .width = spec.width,
                           .inner_width = size_in(config, "intermediate_size"),
                           .attention = attention_shape(config, spec),
                           .activation = activation_in(config, "hidden_act", "silu"),
                           .norm = NormKind::rms,
                           .epsilon = config["rms_norm_eps"].value_or(1e-6F),
                           .needs_biases = false};

  model.decoder = {
      .rotary_frequencies = weights.place(rotary_frequencies(config, layers.attention.head_size)),
      .layers = load_layers(weights, names, layers),
      .final_norm = weights.norm("norm", spec.width, layers.norm, layers.epsilon)};
  load_vocabulary(weights, {{"embed_tokens"}}, config["tie_word_embeddings"].value_or(false),
                  model);
}

}  // namespace

const Family llama_family{"model.", describe, load};

}  // namespace treadle
