#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "models/model.h"
#include "models/weights.h"

namespace treadle {

// A family is a config reader and a map of weight names, in one file under families/.
struct Family {
  std::string_view prefix;  // of tensor names, in checkpoints that have a head
  ModelSpec (*describe)(const Json& config);
  // Fills in a model whose spec is set.
  void (*load)(const Json& config, const Weights& weights, Model& model);
  std::array<std::string_view, 2> older_prefixes = {};
};

extern const Family bart_family;
extern const Family bert_family;
extern const Family bloom_family;
extern const Family distilbert_family;
extern const Family falcon_family;
extern const Family gemma_family;
extern const Family gemma2_family;
extern const Family gemma3_family;
extern const Family gemma3_text_family;
extern const Family gemma4_family;
extern const Family gemma4_text_family;
extern const Family gpt2_family;
extern const Family gpt_neox_family;
extern const Family gptj_family;
extern const Family llama_family;
extern const Family m2m_100_family;
extern const Family mamba_family;
extern const Family marian_family;
extern const Family mbart_family;
extern const Family mistral_family;
extern const Family mpt_family;
extern const Family opt_family;
extern const Family pegasus_family;
extern const Family phi_family;
extern const Family phi3_family;
extern const Family qwen_family;
extern const Family roberta_family;
extern const Family t5_family;
extern const Family t5gemma_family;
extern const Family t5gemma2_family;
extern const Family wav2vec2_bert_family;
extern const Family wav2vec2_family;
extern const Family whisper_family;

struct VocabularyNames {
  std::vector<std::string> table;  // the modules that may hold it, the usual one first
  std::string head = "lm_head";
  std::optional<int64_t> width;  // if it isn't the model's
};

// Sets the decoder's token table, and the output layer, which shares it if `tied`.
void load_vocabulary(const Weights& weights, const VocabularyNames& names, bool tied, Model& model);

}  // namespace treadle
