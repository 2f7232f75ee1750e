#pragma once

// The steps that the families with a Unigram model share.

#include <string>
#include <vector>

#include "text/tokenizers/families.h"
#include "text/tokenizers/tokenizer_json.h"

namespace treadle::tokenizers {

struct UnigramParts {
  ScoredVocabulary vocabulary;
  std::vector<Normalizer> normalizers;
};

// Of the normalizers in tokenizer.json, only the character map is kept.
UnigramParts read_unigram_parts(const Json& file);
// The vocabulary is `first_tokens`, and then the model's pieces but for the first `skipped`.
UnigramParts read_unigram_parts(const std::filesystem::path& path, Settings& settings,
                                const std::vector<std::string>& first_tokens = {},
                                size_t skipped = 0);
// Fairseq's four special tokens stand in for SentencePiece's three, so ids are one higher.
UnigramParts read_fairseq_parts(Sources& sources);

// Makes each run of spaces one, and if it `trims`, drops the white space at the end first.
void add_space_merger(UnigramParts& parts, bool trims);

// Its frame is the end token. If it `splits_first`, any white space parts words, and is dropped.
Pipeline build_unigram(UnigramParts parts, const Metaspace& metaspace, const Sources& sources,
                       bool splits_first = true);

}  // namespace treadle::tokenizers
