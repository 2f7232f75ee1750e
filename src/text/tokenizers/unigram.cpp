#include <algorithm>

#include "core/errors.h"
#include "text/tokenizers/prefix_tree.h"
#include "text/tokenizers/segmenters.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

class Unigram {
 public:
  Unigram(SharedVocabulary vocabulary, std::vector<double> scores, int32_t unknown_id,
          bool byte_fallback)
      : vocabulary_(std::move(vocabulary)),
        scores_(std::move(scores)),
        unknown_id_(unknown_id),
        byte_fallback_(byte_fallback) {
    if (scores_.empty() || unknown_id < no_id || unknown_id >= vocabulary_->size()) {
      fail<FormatError>("{}: the unknown token's id is {}, but there are {} tokens",
                        vocabulary_->origin(), unknown_id, scores_.size());
    }
    constexpr double unknown_penalty = 10;
    unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
    tokens_.reserve(3 * scores_.size());
    for (int32_t id = 0; id < vocabulary_->size(); ++id) {
      tokens_.assign(vocabulary_->token(id).value_or(""), id);
    }
  }

  void operator()(std::string_view word, std::vector<int32_t>& ids) const {
    const std::vector<Path> paths = best_paths(word);
    const auto start = std::ssize(ids);
    for (size_t end = word.size(); end > 0;) {
      size_t begin = end - paths[end].last_size;
      if (paths[end].last_id != unknown_id_) {
        ids.push_back(paths[end].last_id);
      } else {
        while (begin > 0 && paths[begin].last_id == unknown_id_) begin -= paths[begin].last_size;
        const auto unknown_start = std::ssize(ids);
        append_unknown(word.substr(begin, end - begin), ids);
        std::reverse(ids.begin() + unknown_start, ids.end());
      }
      end = begin;
    }
    std::reverse(ids.begin() + start, ids.end());
  }

 private:
  struct Path {
    double score = 0;
    int32_t last_id = no_id;
    uint32_t last_size = 0;  // zero until a path is found
  };

  // The likeliest tokens for each prefix of `word`, by its size in bytes: the Viterbi algorithm.
  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (size_t begin = 0; begin < word.size();) {
      const auto extend = [&](int32_t id, size_t size, double score) {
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

  // A run of unknown characters is one token.
  void append_unknown(std::string_view run, std::vector<int32_t>& ids) const {
    const int32_t id = vocabulary_->find(run);
    if (id == no_id && byte_fallback_ && append_byte_tokens(*vocabulary_, run, ids)) return;
    if (id == no_id && unknown_id_ == no_id) {
      fail<ArgumentError>("{}: the vocabulary can't spell {}, and has no unknown token",
                          vocabulary_->origin(), json_quote(run.substr(0, 80)));
    }
    ids.push_back(id == no_id ? unknown_id_ : id);
  }

  SharedVocabulary vocabulary_;
  std::vector<double> scores_;
  PrefixTree tokens_;
  int32_t unknown_id_;
  double unknown_score_ = 0;
  bool byte_fallback_;
};

}  // namespace

Segmenter unigram_segmenter(SharedVocabulary vocabulary, std::vector<double> scores,
                            int32_t unknown_id, bool byte_fallback) {
  return Unigram(std::move(vocabulary), std::move(scores), unknown_id, byte_fallback);
}

}  // namespace treadle::tokenizers
