#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "text/tokenizers/prefix_tree.h"
#include "text/tokenizers/vocabulary.h"
#include "text/unicode.h"

namespace treadle::tokenizers {

// Cuts a word into its likeliest pieces. Rounding settles ties, so the type of the scores matters:
// Hugging Face's tokenizers add them as double, and SentencePiece as float.
template <class Score>
class Unigram {
 public:
  // `scores` are the tokens' log-probabilities, by id. `unknown_id` may be `no_id`.
  Unigram(const Vocabulary& vocabulary, std::vector<Score> scores, int32_t unknown_id)
      : scores_(std::move(scores)), unknown_id_(unknown_id) {
    if (scores_.empty() || unknown_id < no_id || unknown_id >= vocabulary.size()) {
      fail<FormatError>("{}: the unknown token's id is {}, but there are {} tokens",
                        vocabulary.origin(), unknown_id, scores_.size());
    }
    constexpr Score unknown_penalty = 10;
    unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
    tokens_.reserve(2 * scores_.size());
    for (int32_t id = 0; id < vocabulary.size(); ++id) {
      tokens_.assign(vocabulary.token(id).value_or(""), id);
    }
  }

  // A run of unknown characters is one piece.
  std::vector<std::string_view> cut(std::string_view word) const {
    const std::vector<Path> paths = best_paths(word);
    std::vector<std::string_view> pieces;
    for (size_t end = word.size(); end > 0; end -= pieces.back().size()) {
      size_t begin = end - paths[end].last_size;
      while (paths[end].last_id == unknown_id_ && begin > 0 &&
             paths[begin].last_id == unknown_id_) {
        begin -= paths[begin].last_size;
      }
      pieces.push_back(word.substr(begin, end - begin));
    }
    std::ranges::reverse(pieces);
    return pieces;
  }

 private:
  struct Path {
    Score score = 0;
    int32_t last_id = no_id;
    uint32_t last_size = 0;  // zero until a path is found
  };

  // The likeliest tokens for each prefix of `word`, by its size in bytes: the Viterbi algorithm.
  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (size_t begin = 0; begin < word.size();) {
      const auto extend = [&](int32_t id, size_t size, Score score) {
        Path& path = paths[begin + size];
        score += paths[begin].score;
        if (path.last_size == 0 || score > path.score) {
          path = {score, id, static_cast<uint32_t>(size)};
        }
      };
      const size_t character_size = first_character(word.substr(begin)).size;
      bool known = false;
      tokens_.for_each_prefix(word.substr(begin), [&](int32_t id, size_t size) {
        extend(id, size, scores_[id]);
        known = known || size == character_size;
      });
      if (!known) extend(unknown_id_, character_size, unknown_score_);
      begin += character_size;
    }
    return paths;
  }

  std::vector<Score> scores_;
  PrefixTree tokens_;
  int32_t unknown_id_;
  Score unknown_score_ = 0;
};

}  // namespace treadle::tokenizers
