#pragma once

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
};

extern const Family bart_family;
extern const Family bert_family;
extern const Family distilbert_family;
extern const Family gpt2_family;
extern const Family llama_family;
extern const Family mamba_family;
extern const Family marian_family;
extern const Family roberta_family;
extern const Family t5_family;
extern const Family whisper_family;

struct VocabularyNames {
  std::vector<std::string> table;  // the modules that may hold it, the usual one first
  std::string head = "lm_head";
};

// Sets the decoder's token table, and the output layer, which shares it if `tied`.
void load_vocabulary(const Weights& weights, const VocabularyNames& names, bool tied, Model& model);

}  // namespace treadle
