#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace treadle::tokenizers {

// SentencePiece's compiled normalization rules, applied as Hugging Face's tokenizers apply them.
class CharacterMap {
 public:
  // `compiled` is a 32-bit byte count, a double-array trie of that size, and then the replacements,
  // each ending in a zero byte. If it is empty, nothing is replaced. `origin` names the file.
  CharacterMap(std::string_view compiled, const std::string& origin);
  // From a "Precompiled" normalizer in tokenizer.json.
  static CharacterMap from_json(const Json& stage);

  std::string operator()(std::string_view text) const;

 private:
  std::optional<std::string_view> replacement_for_shortest_prefix(std::string_view text) const;
  void append_grapheme(std::string& result, std::string_view grapheme, size_t text_bytes) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace treadle::tokenizers
