#include "text/tokenizers/added_tokens.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/tokenizers/pattern.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

bool touches_a_word(std::string_view before, std::string_view after) {
  static const Pattern word_character = regex_pattern(fmt::format("[{}]", word_characters));
  std::string neighbours;
  if (!before.empty()) append_utf8(neighbours, last_character(before).code);
  if (!after.empty()) append_utf8(neighbours, first_character(after).code);
  bool touches = false;
  word_character(neighbours, [&](size_t /*begin*/, size_t /*end*/) { touches = true; });
  return touches;
}

}  // namespace

AddedToken AddedToken::from_json(const Json& token, bool special) {
  if (token.is_string()) {
    return {.content = token.as<std::string>(), .special = special, .normalized = !special};
  }
  special = token["special"].value_or(special);
  return {.content = token["content"].as<std::string>(),
          .id = token["id"].value_or(no_id),
          .special = special,
          .normalized = token["normalized"].value_or(!special),
          .single_word = token["single_word"].value_or(false),
          .strip_left = token["lstrip"].value_or(false),
          .strip_right = token["rstrip"].value_or(false)};
}

AddedTokens::AddedTokens(std::span<const AddedToken> tokens, const Vocabulary& vocabulary,
                         std::span<const Normalizer> normalizers, bool match_special)
    : vocabulary_(vocabulary.origin()), match_special_(match_special) {
  for (AddedToken token : tokens) {
    if (token.content.empty()) continue;
    int32_t id = vocabulary_.find(token.content);
    if (id == no_id) id = vocabulary.find(token.content);
    if (id == no_id && !vocabulary_.token(token.id)) id = token.id;
    if (id == no_id) id = std::max(vocabulary.size(), vocabulary_.size());
    vocabulary_.add(token.content, id);
    token.id = id;
    tokens_[id] = std::move(token);
  }
  for (const auto& [id, token] : tokens_) {
    if (token.special && !match_special) continue;
    if (token.normalized) {
      normalized_tokens_.assign(normalize(token.content, normalizers), id);
    } else {
      raw_tokens_.assign(token.content, id);
    }
  }
}

void AddedTokens::extract(Word word, bool normalized, std::vector<int32_t>& ids,
                          WordVisitor visit) const {
  extract(word, normalized, ids, visit, [](int32_t, std::string_view) { return true; });
}

void AddedTokens::extract(Word word, bool normalized, std::vector<int32_t>& ids, WordVisitor visit,
                          FunctionRef<bool(int32_t id, std::string_view match)> accepts) const {
  const PrefixTree& tree = normalized ? normalized_tokens_ : raw_tokens_;
  const std::string_view text = word.text;
  size_t done = 0;
  const auto visit_gap = [&](std::string_view gap) {
    if (!gap.empty()) visit({gap, word.starts_input && done == 0});
  };
  for (size_t offset = 0; offset < text.size();) {
    int32_t id = no_id;
    const size_t begin = offset++;
    tree.for_each_prefix(text.substr(begin), [&](int32_t longer_id, size_t size) {
      if (!accepts(longer_id, text.substr(begin, size))) return;
      id = longer_id;
      offset = begin + size;
    });
    if (id == no_id) continue;
    const AddedToken& token = tokens_.at(id);
    if (token.single_word && touches_a_word(text.substr(0, begin), text.substr(offset))) continue;
    const std::string_view gap = text.substr(done, begin - done);
    visit_gap(token.strip_left ? trim_end(gap) : gap);
    ids.push_back(id);
    if (token.strip_right) offset = text.size() - trim_start(text.substr(offset)).size();
    done = offset;
  }
  visit_gap(text.substr(done));
}

AddedTokens AddedTokens::renumbered(const Vocabulary& vocabulary,
                                    std::span<const Normalizer> normalizers,
                                    FunctionRef<bool(const std::string& content)> keeps) const {
  std::vector<AddedToken> kept;
  for (const auto& [id, token] : tokens_) {
    if (keeps(token.content)) kept.push_back(token);
  }
  return {kept, vocabulary, normalizers, match_special_};
}

bool AddedTokens::is_special(int32_t id) const {
  const auto entry = tokens_.find(id);
  return entry != tokens_.end() && entry->second.special;
}

}  // namespace treadle::tokenizers
