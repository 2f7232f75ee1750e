// Qwen 2, and Qwen 3, which normalizes its queries and keys.

#include "models/config.h"
#include "models/families/llama_layers.h"

namespace treadle {
namespace {

constexpr int64_t usual_context = 32768;

ModelSpec describe(const Json& config) {
  require_setting(config, "dual_chunk_attention_config", "null");
  return describe_like_llama(config, {usual_context});
}

void load(const Json& config, const Weights& weights, Model& model) {
  LayerNames names = llama_names();
  LlamaDefaults defaults{usual_context};
  if (model.spec.family == "qwen3") {
    names.self_attention.query_norm = "self_attn.q_norm";
    names.self_attention.key_norm = "self_attn.k_norm";
    defaults.head_size = 128;
  }
  load_like_llama(config, weights, names, llama_layers(config, defaults), model);
  if (config["use_sliding_window"].value_or(false)) {
    set_windows(config, window_in(config, 4096), config["max_window_layers"].value_or(28),
                model.decoder);
  }
}

}  // namespace

const Family qwen_family{"model.", describe, load};

}  // namespace treadle
