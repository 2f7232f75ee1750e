#include <algorithm>
#include <span>

#include "core/errors.h"
#include "text/tokenizers/segmenters.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

class Bpe {
 public:
  Bpe(SharedVocabulary vocabulary, std::vector<Merge> merges, BpeOptions options)
      : vocabulary_(std::move(vocabulary)),
        merges_(std::move(merges)),
        options_(std::move(options)) {
    ranks_.reserve(merges_.size());
    int32_t rank = 0;
    for (const Merge& merge : merges_) {
      ranks_.assign(IdTable::pair_key(merge.left, merge.right), rank++);
    }
  }

  void operator()(std::string_view word, std::vector<int32_t>& ids) const {
    if (const int32_t id = options_.ignore_merges ? vocabulary_->find(word) : no_id; id != no_id) {
      ids.push_back(id);
      return;
    }
    const auto start = std::ssize(ids);
    append_characters(word, ids);
    apply_merges(std::span(ids).subspan(start));
    ids.erase(std::remove(ids.begin() + start, ids.end(), no_id), ids.end());
  }

 private:
  void append_characters(std::string_view word, std::vector<int32_t>& ids) const {
    std::string token;
    bool after_unknown = false;
    for (std::string_view prefix; !word.empty(); prefix = options_.continuing_prefix) {
      const size_t size = first_character(word).size;
      token.assign(prefix).append(word.substr(0, size));
      word.remove_prefix(size);
      if (word.empty()) token += options_.final_suffix;

      const int32_t id = vocabulary_->find(token);
      if (id != no_id) ids.push_back(id);
      const bool unknown =
          id == no_id && !(options_.byte_fallback && append_byte_tokens(*vocabulary_, token, ids));
      if (unknown && options_.unknown_id != no_id && !(after_unknown && options_.fuse_unknown)) {
        ids.push_back(options_.unknown_id);
      }
      after_unknown = unknown;
    }
  }

  // Merges the best pair, the leftmost of equals, until none is left, in O(n log n). The result
  // takes the left token's place, and the right one's becomes `no_id`.
  void apply_merges(std::span<int32_t> ids) const {
    if (ids.size() < 2) return;
    struct Links {
      int32_t previous;
      int32_t next;
    };
    const auto count = static_cast<int32_t>(ids.size());
    std::vector<Links> links(count);
    for (int32_t index = 0; index < count; ++index) links[index] = {index - 1, index + 1};

    const auto rank_at = [&](int32_t left) {
      if (left < 0 || links[left].next == count) return no_id;
      return ranks_.find(IdTable::pair_key(ids[left], ids[links[left].next]));
    };
    std::vector<uint64_t> heap;  // of (rank, position)
    heap.reserve(2 * ids.size());
    const auto offer = [&](int32_t left) {
      const int32_t rank = rank_at(left);
      if (rank == no_id) return;
      heap.push_back(IdTable::pair_key(rank, left));
      std::push_heap(heap.begin(), heap.end(), std::greater());
    };

    for (int32_t index = 0; index < count; ++index) offer(index);
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end(), std::greater());
      const Merge& merge = merges_[heap.back() >> 32];
      const auto left = static_cast<int32_t>(heap.back());
      heap.pop_back();
      const int32_t right = links[left].next;
      if (ids[left] != merge.left || right == count || ids[right] != merge.right) continue;
      ids[left] = merge.result;
      ids[right] = no_id;
      links[left].next = links[right].next;
      if (links[left].next < count) links[links[left].next].previous = left;
      offer(links[left].previous);
      offer(left);
    }
  }

  SharedVocabulary vocabulary_;
  std::vector<Merge> merges_;
  IdTable ranks_;  // from a pair of ids to its place in `merges_`
  BpeOptions options_;
};

}  // namespace

Merge find_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                 std::string_view continuing_prefix) {
  std::string joined(left);
  joined += right.substr(right.starts_with(continuing_prefix) ? continuing_prefix.size() : 0);
  return {vocabulary.at(left), vocabulary.at(right), vocabulary.at(joined)};
}

Merge parse_merge(const Vocabulary& vocabulary, std::string_view line,
                  std::string_view continuing_prefix) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) {
    fail<FormatError>("{}: the merge {} is not two tokens with a space between them",
                      vocabulary.origin(), json_quote(line.substr(0, 80)));
  }
  return find_merge(vocabulary, line.substr(0, space), line.substr(space + 1), continuing_prefix);
}

std::vector<Merge> derive_merges(const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view token = vocabulary.token(id).value_or("");
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const int32_t left = vocabulary.find(token.substr(0, cut));
      const int32_t right = left == no_id ? no_id : vocabulary.find(token.substr(cut));
      if (right != no_id) merges.push_back({left, right, id});
    }
  }
  return merges;
}

Segmenter bpe_segmenter(SharedVocabulary vocabulary, std::vector<Merge> merges,
                        BpeOptions options) {
  return Bpe(std::move(vocabulary), std::move(merges), std::move(options));
}

}  // namespace treadle::tokenizers
