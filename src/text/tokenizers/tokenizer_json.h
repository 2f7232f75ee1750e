#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "text/tokenizers/pipeline.h"

namespace treadle::tokenizers {

// These take the "model" of tokenizer.json.

// "BPE", "Unigram" and so on, also for older files, which don't say.
std::string model_type(const Json& model);

struct ScoredVocabulary {
  std::shared_ptr<Vocabulary> tokens;
  std::vector<double> scores;

  void append(std::string_view token, double score = 0) {
    tokens->append(token);
    scores.push_back(score);
  }
};
ScoredVocabulary read_scored_vocabulary(const Json& model);

std::vector<Merge> read_merges(const Json& model, const Vocabulary& vocabulary,
                               std::string_view continuing_prefix = "");

// From the "post_processor" of tokenizer.json.
Frame read_frame(const Json& part);

// Every stage as the file describes it, but for the added tokens and the frame.
Pipeline read_pipeline(const Json& file);

}  // namespace treadle::tokenizers
