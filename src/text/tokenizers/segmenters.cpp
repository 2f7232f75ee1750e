#include "text/tokenizers/segmenters.h"

#include "core/errors.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/unigram.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// Takes the longest token at each point. False if none fits somewhere.
bool append_word_pieces(const Vocabulary& vocabulary, std::string_view word,
                        std::string_view continuing_prefix, std::vector<int32_t>& ids) {
  std::string candidate;
  for (std::string_view prefix; !word.empty(); prefix = continuing_prefix) {
    candidate.assign(prefix).append(word.substr(0, vocabulary.longest_token_bytes()));
    int32_t id = vocabulary.find(candidate);
    while (id == no_id && candidate.size() > prefix.size()) {
      candidate.pop_back();
      id = vocabulary.find(candidate);
    }
    if (candidate.size() == prefix.size()) return false;
    ids.push_back(id);
    word.remove_prefix(candidate.size() - prefix.size());
  }
  return true;
}

}  // namespace

Segmenter unigram_segmenter(SharedVocabulary vocabulary, std::vector<double> scores,
                            int32_t unknown_id, bool byte_fallback) {
  Unigram<double> unigram(*vocabulary, std::move(scores), unknown_id);
  return [vocabulary = std::move(vocabulary), unigram = std::move(unigram), unknown_id,
          byte_fallback](std::string_view word, std::vector<int32_t>& ids) {
    for (const std::string_view piece : unigram.cut(word)) {
      const int32_t id = vocabulary->find(piece);
      if (id == no_id && byte_fallback && append_byte_tokens(*vocabulary, piece, ids)) continue;
      if (id == no_id && unknown_id == no_id) {
        fail<ArgumentError>("{}: the vocabulary can't spell {}, and has no unknown token",
                            vocabulary->origin(), json_quote(piece.substr(0, 80)));
      }
      ids.push_back(id == no_id ? unknown_id : id);
    }
  };
}

Segmenter word_piece_segmenter(SharedVocabulary vocabulary, WordPieceOptions options) {
  return [vocabulary = std::move(vocabulary), options = std::move(options)](
             std::string_view word, std::vector<int32_t>& ids) {
    const size_t start = ids.size();
    if (count_characters(word) > options.max_word_characters ||
        !append_word_pieces(*vocabulary, word, options.continuing_prefix, ids)) {
      ids.resize(start);
      ids.push_back(options.unknown_id);
    }
  };
}

Segmenter word_level_segmenter(SharedVocabulary vocabulary, int32_t unknown_id) {
  return [vocabulary = std::move(vocabulary), unknown_id](std::string_view word,
                                                          std::vector<int32_t>& ids) {
    const int32_t id = vocabulary->find(word);
    ids.push_back(id == no_id ? unknown_id : id);
  };
}

bool append_byte_tokens(const Vocabulary& vocabulary, std::string_view text,
                        std::vector<int32_t>& ids) {
  const size_t start = ids.size();
  for (const char byte : text) {
    ids.push_back(vocabulary.find(byte_token(byte)));
    if (ids.back() == no_id) {
      ids.resize(start);
      return false;
    }
  }
  return true;
}

}  // namespace treadle::tokenizers
