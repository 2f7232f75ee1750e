#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "text/tokenizers/id_table.h"

namespace treadle::tokenizers {

// Tokens and their ids, both ways. Ids may have gaps.
class Vocabulary {
 public:
  static constexpr int32_t max_size = 1 << 22;
  static constexpr size_t max_token_bytes = 4096;

  // `origin` names the file in errors.
  explicit Vocabulary(std::string origin = "") : origin_(std::move(origin)) {}
  // From an object that maps tokens to ids.
  static Vocabulary from_json(const Json& ids);

  // A token that is added twice keeps the later id.
  void add(std::string_view token, int32_t id);
  void append(std::string_view token) { add(token, size()); }

  // `no_id` if there is no such token.
  int32_t find(std::string_view token) const { return ids_.find(key_of(token)); }
  // A FormatError if there is no such token.
  int32_t at(std::string_view token) const;
  std::optional<std::string_view> token(int32_t id) const;

  // One more than the largest id.
  int32_t size() const { return static_cast<int32_t>(extents_.size()); }
  size_t longest_token_bytes() const { return longest_token_bytes_; }
  const std::string& origin() const { return origin_; }

 private:
  struct Extent {
    int32_t offset = -1;  // into `text_`; negative for an id with no token
    int32_t size = 0;
  };

  uint64_t key_of(std::string_view token) const;

  std::string origin_;
  std::string text_;
  std::vector<Extent> extents_;
  IdTable ids_;
  size_t longest_token_bytes_ = 0;
};

}  // namespace treadle::tokenizers
