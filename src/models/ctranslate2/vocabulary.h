#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/ctranslate2/files.h"

namespace treadle::tokenizers {
class Vocabulary;
}

namespace treadle::ctranslate2 {

struct SpecialTokens {
  std::string unknown = "<unk>";
  std::string begin = "<s>";
  std::string end = "</s>";
};

// Tokens, numbered by their place in a list. Copies share them.
class Vocabulary {
 public:
  Vocabulary() = default;
  // Reads NAME.json, or else NAME.txt. The unknown token is appended if the list lacks it.
  static std::optional<Vocabulary> read(const Files& files, const std::string& name,
                                        const SpecialTokens& special);

  const std::string& origin() const;
  int32_t size() const;
  // Of a token that is listed twice, the first id.
  std::optional<int32_t> find(std::string_view token) const;
  // The unknown token's for any that isn't listed.
  int32_t id(std::string_view token) const { return find(token).value_or(unknown_id_); }
  // An IndexError outside the list.
  std::string_view token(int32_t id) const;

  int32_t unknown_id() const { return unknown_id_; }
  int32_t begin_id() const { return begin_id_; }
  int32_t end_id() const { return end_id_; }

  const std::shared_ptr<const tokenizers::Vocabulary>& table() const { return table_; }

 private:
  std::shared_ptr<const tokenizers::Vocabulary> table_;
  int32_t unknown_id_ = 0;
  int32_t begin_id_ = 0;
  int32_t end_id_ = 0;
};

// vmap.txt: the target tokens that may translate each run of source tokens.
class VocabularyMap {
 public:
  // Nothing if the model has none, or an empty one.
  static std::optional<VocabularyMap> read(const Files& files, const Vocabulary& target);

  // The ids that a source calls for, those that any source does, and the special tokens, in rising
  // order. The caller adds those of its prefix.
  std::vector<int32_t> candidates(std::span<const std::string> source) const;

 private:
  std::map<std::string, std::vector<int32_t>, std::less<>> targets_;  // by tokens joined by spaces
  std::vector<int32_t> always_;
  size_t longest_run_ = 0;
};

}  // namespace treadle::ctranslate2
