#pragma once

#include <string_view>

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
extern const Family marian_family;
extern const Family roberta_family;
extern const Family t5_family;
extern const Family whisper_family;

// The output layer: the decoder's token table when the config ties them, else `module`.
Linear load_head(const Json& config, const Weights& weights, const Model& model,
                 const std::string& module, bool tied_by_default);

}  // namespace treadle
