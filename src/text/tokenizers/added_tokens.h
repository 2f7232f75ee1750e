#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/function_ref.h"
#include "formats/json.h"
#include "text/tokenizers/normalizers.h"
#include "text/tokenizers/prefix_tree.h"
#include "text/tokenizers/splitters.h"
#include "text/tokenizers/vocabulary.h"

namespace treadle::tokenizers {

// A token that is picked out of the text whole, before the rest is split.
struct AddedToken {
  std::string content;
  int32_t id = no_id;
  bool special = true;      // decoding may skip it
  bool normalized = false;  // it is looked for in the normalized text
  bool single_word = false;
  bool strip_left = false;  // it swallows the white space before it
  bool strip_right = false;

  // From a string, or an object with "content" and flags. `special` holds unless the object
  // differs.
  static AddedToken from_json(const Json& token, bool special);
};

class AddedTokens {
 public:
  AddedTokens() = default;
  // Of tokens with the same content, the last counts. A token takes its id from `vocabulary`, or
  // else keeps its own, or else gets the next free one. Special tokens are left in the text as
  // ordinary characters unless `match_special`.
  AddedTokens(std::span<const AddedToken> tokens, const Vocabulary& vocabulary,
              std::span<const Normalizer> normalizers, bool match_special);

  // Appends the ids of the tokens in `word`, of those that are `normalized` or of the others, and
  // visits the text around them in turn.
  void extract(Word word, bool normalized, std::vector<int32_t>& ids, WordVisitor visit) const;
  // The same, but a match that `accepts` refuses stays text. It is given a view of `word`.
  void extract(Word word, bool normalized, std::vector<int32_t>& ids, WordVisitor visit,
               FunctionRef<bool(int32_t id, std::string_view match)> accepts) const;

  // The added tokens alone.
  const Vocabulary& vocabulary() const { return vocabulary_; }
  bool is_special(int32_t id) const;
  // Those that `keeps` accepts, with their ids in another vocabulary, which must have them.
  AddedTokens renumbered(const Vocabulary& vocabulary, std::span<const Normalizer> normalizers,
                         FunctionRef<bool(const std::string& content)> keeps) const;

 private:
  Vocabulary vocabulary_;
  std::unordered_map<int32_t, AddedToken> tokens_;
  PrefixTree raw_tokens_;
  PrefixTree normalized_tokens_;
  bool match_special_ = true;
};

}  // namespace treadle::tokenizers
