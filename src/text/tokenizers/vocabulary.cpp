#include "text/tokenizers/vocabulary.h"

#include <algorithm>

#include "core/errors.h"

namespace treadle::tokenizers {
namespace {

constexpr size_t max_total_bytes = size_t{32} << 20;

}  // namespace

Vocabulary Vocabulary::from_json(const Json& ids) {
  if (!ids.is_object()) ids.reject("must map tokens to their ids");
  Vocabulary vocabulary(ids.origin());
  ids.for_each_member(
      [&](const std::string& token, const Json& id) { vocabulary.add(token, id.as<int32_t>()); });
  return vocabulary;
}

void Vocabulary::add(std::string_view token, int32_t id) {
  if (token.size() > max_token_bytes) {
    fail<FormatError>("{}: token {} has {} bytes, and the limit is {}", origin_, id, token.size(),
                      max_token_bytes);
  }
  if (id < 0 || id >= max_size) {
    fail<FormatError>("{}: token {} has the id {}, which is not between 0 and {}", origin_,
                      json_quote(token), id, max_size - 1);
  }
  if (text_.size() + token.size() > max_total_bytes) {
    fail<FormatError>("{}: the tokens have more than the limit of {} bytes in all", origin_,
                      max_total_bytes);
  }
  if (id >= size()) extents_.resize(id + 1);
  if (const auto other = this->token(id); other && *other != token) {
    fail<FormatError>("{}: the tokens {} and {} share the id {}", origin_, json_quote(*other),
                      json_quote(token), id);
  }
  extents_[id] = {static_cast<int32_t>(text_.size()), static_cast<int32_t>(token.size())};
  text_ += token;
  ids_.assign(key_of(token), id);
  longest_token_bytes_ = std::max(longest_token_bytes_, token.size());
}

int32_t Vocabulary::at(std::string_view token) const {
  const int32_t id = find(token);
  if (id == no_id) fail<FormatError>("{}: the vocabulary lacks {}", origin_, json_quote(token));
  return id;
}

std::optional<std::string_view> Vocabulary::token(int32_t id) const {
  if (id < 0 || id >= size() || extents_[id].offset < 0) return std::nullopt;
  return std::string_view(text_.data() + extents_[id].offset, extents_[id].size);
}

// A token's key is its hash, or the next number that no other token has taken.
uint64_t Vocabulary::key_of(std::string_view token) const {
  for (uint64_t key = std::hash<std::string_view>()(token);; ++key) {
    const int32_t id = ids_.find(key);
    if (id == no_id || this->token(id) == token) return key;
  }
}

}  // namespace treadle::tokenizers
