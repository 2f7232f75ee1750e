#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace treadle::tokenizers {

// Appends the tokens of one word: a model, in tokenizer.json's terms.
using Segmenter = std::function<void(std::string_view word, std::vector<int32_t>& ids)>;

using SharedVocabulary = std::shared_ptr<const Vocabulary>;

struct Merge {
  int32_t left = no_id;
  int32_t right = no_id;
  int32_t result = no_id;
};

// The merge of two tokens, of which the right one loses the prefix of a word's later tokens.
Merge find_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                 std::string_view continuing_prefix = "");
// The same, from the two with a space between them.
Merge parse_merge(const Vocabulary& vocabulary, std::string_view line,
                  std::string_view continuing_prefix = "");
// Every way to join two tokens into a third, for a vocabulary that is in order of priority.
std::vector<Merge> derive_merges(const Vocabulary& vocabulary);

struct BpeOptions {
  int32_t unknown_id = no_id;  // without one, characters that have no token are dropped
  bool fuse_unknown = false;
  bool byte_fallback = false;
  bool ignore_merges = false;  // for a word that is a token as it stands
  std::string continuing_prefix;
  std::string final_suffix;
};

// `merges` are in order of priority.
Segmenter bpe_segmenter(SharedVocabulary vocabulary, std::vector<Merge> merges, BpeOptions options);

// `scores` are the tokens' log-probabilities, by id.
Segmenter unigram_segmenter(SharedVocabulary vocabulary, std::vector<double> scores,
                            int32_t unknown_id, bool byte_fallback = false);

struct WordPieceOptions {
  int32_t unknown_id = no_id;
  std::string continuing_prefix = "##";
  int64_t max_word_characters = 100;
};
Segmenter word_piece_segmenter(SharedVocabulary vocabulary, WordPieceOptions options);

Segmenter word_level_segmenter(SharedVocabulary vocabulary, int32_t unknown_id);

// Appends a token for each byte of `text`, if the vocabulary has them all.
bool append_byte_tokens(const Vocabulary& vocabulary, std::string_view text,
                        std::vector<int32_t>& ids);

}  // namespace treadle::tokenizers
