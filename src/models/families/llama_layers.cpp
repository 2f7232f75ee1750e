#include "models/families/llama_layers.h"

#include "core/errors.h"
#include "models/config.h"
#include "models/rotary_config.h"

namespace treadle {

ModelSpec describe_like_llama(const Json& config, const LlamaDefaults& defaults) {
  return {.task = Task::generate,
          .width = size_in(config, "hidden_size"),
          .heads = size_in(config, "num_attention_heads", defaults.heads),
          .decoder_layers = size_in(config, "num_hidden_layers"),
          .vocabulary_size = size_in(config, "vocab_size", defaults.vocabulary_size),
          .max_positions = rotary_context(config, defaults.context)};
}

LayerNames llama_names() {
  return {.prefix = "layers",
          .self_attention = {"input_layernorm", "self_attn.q_proj", "self_attn.k_proj",
                             "self_attn.v_proj", "self_attn.o_proj"},
          .feed_forward = {"post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj",
                           "mlp.down_proj"}};
}

LayerConfig llama_layers(const Json& config, const LlamaDefaults& defaults) {
  const ModelSpec spec = describe_like_llama(config, defaults);
  const int64_t size =
      size_in(config, "head_dim", defaults.head_size.value_or(spec.width / spec.heads));
  return {.count = spec.decoder_layers,
          .width = spec.width,
          .inner_width = size_in(config, "intermediate_size"),
          .attention = {spec.heads,
                        key_heads_in(config, "num_key_value_heads", spec.heads, defaults.key_heads),
                        size, inverse_root(size)},
          .activation = activation_in(config, "hidden_act", "silu"),
          .norm = NormKind::rms,
          .epsilon = config["rms_norm_eps"].value_or(defaults.epsilon),
          .needs_biases = false};
}

void load_like_llama(const Json& config, const Weights& weights, const LayerNames& names,
                     const LayerConfig& layers, Model& model, std::optional<double> fraction) {
  const RotaryDefaults rotary{.head_size = layers.attention.head_size, .fraction = fraction};
  model.decoder = {.rotaries = {rotary_in(config, rotary, model.device)},
                   .layers = load_layers(weights, names, layers),
                   .final_norm = load_norm(weights, "norm", layers)};
  load_vocabulary(weights, {{"embed_tokens"}}, config["tie_word_embeddings"].value_or(false),
                  model);
}

AttentionWindow window_in(const Json& config, std::optional<int64_t> fallback) {
  constexpr std::string_view key = "sliding_window";
  if (config[key].is_null() && (config.contains(key) || !fallback)) return {};
  return {.before = size_in(config, key, fallback) - 1};
}

bool is_sliding(const Json& config, int64_t layer, bool usually) {
  const Json types = config["layer_types"];
  if (types.is_null()) return usually;
  if (layer >= types.size()) types.reject("must have an entry for each layer");
  const auto type = types.at(layer).as<std::string>();
  if (type != "sliding_attention" && type != "full_attention") {
    fail<UnsupportedError>("{}: the layer type {:.80} is not supported", config.origin(),
                           json_quote(type));
  }
  return type == "sliding_attention";
}

void set_windows(const Json& config, AttentionWindow window, int64_t first, Transformer& stack) {
  for (int64_t index = 0; index < std::ssize(stack.layers); ++index) {
    if (is_sliding(config, index, index >= first))
      stack.layers[index].self_attention.window = window;
  }
}

}  // namespace treadle
