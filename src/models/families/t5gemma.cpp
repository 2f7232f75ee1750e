// T5Gemma, whose two sides are Gemma 2s, and T5Gemma2, whose sides are Gemma 3s and whose decoder
// attends to the source and to itself at once.

#include <algorithm>

#include "models/config.h"
#include "models/families/gemma_layers.h"

namespace treadle {
namespace {

template <int Version>
ModelSpec describe(const Json& config) {
  const ModelSpec encoder = describe_like_gemma(text_config(config["encoder"]), Version);
  ModelSpec spec = describe_like_gemma(config["decoder"], Version);
  spec.task = Task::translate;
  spec.encoder_layers = encoder.decoder_layers;
  spec.max_positions = std::min(spec.max_positions, encoder.max_positions);
  return spec;
}

GemmaStack stack_of(const Json& config, const std::string& side, int version) {
  GemmaStack stack{version, gemma_names(version), gemma_layers(config, version), side + ".norm",
                   window_in(config, 4096)};
  stack.names.prefix = side + ".layers";
  stack.names.self_attention.norm = "pre_self_attn_layernorm";
  stack.names.self_attention.output_norm = "post_self_attn_layernorm";
  stack.layers.sensitive_attention = true;
  return stack;
}

// In the first model, an encoder's window reaches its size each way. In the second it is centred.
AttentionWindow both_ways(AttentionWindow window, int version) {
  if (!window.is_limited()) return window;
  const int64_t size = window.before + 1;
  return version == 2 ? AttentionWindow{size, size} : AttentionWindow{(size - 1) / 2, size / 2};
}

template <int Version>
void load(const Json& config, const Weights& weights, Model& model) {
  const Json source = text_config(config["encoder"]);
  const std::string side =
      weights.has("encoder.text_model.norm.weight") ? "encoder.text_model" : "encoder";
  GemmaStack encoder = stack_of(source, side, Version);
  encoder.window = both_ways(encoder.window, Version);
  GemmaStack decoder = stack_of(config["decoder"], "decoder", Version);
  decoder.layers.memory_width = encoder.layers.width;
  decoder.layers.reads_memory = Version == 3;
  if (Version == 2) {
    decoder.names.cross_attention = {"pre_cross_attn_layernorm", "cross_attn.q_proj",
                                     "cross_attn.k_proj",        "cross_attn.v_proj",
                                     "cross_attn.o_proj",        "post_cross_attn_layernorm"};
  }
  model.encoder = load_like_gemma(source, weights, encoder, model.device);
  model.decoder = load_like_gemma(config["decoder"], weights, decoder, model.device);

  const std::string table = side + ".embed_tokens";
  const bool tied = config["tie_word_embeddings"].value_or(true);
  const bool shared = Version == 3 && tied;
  load_vocabulary(weights, {{shared ? table : "decoder.embed_tokens"}, "lm_head.out_proj"}, tied,
                  model);
  model.encoder.token_table =
      shared ? model.decoder.token_table
             : weights.table(table, describe_like_gemma(source, Version).vocabulary_size,
                             encoder.layers.width);
  model.head.cap = logit_cap(config["decoder"], Version);
}

}  // namespace

const Family t5gemma_family{"model.", describe<2>, load<2>};
const Family t5gemma2_family{"model.", describe<3>, load<3>};

}  // namespace treadle
