#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "formats/json.h"
#include "text/tokenizers/characters.h"

namespace treadle::tokenizers {

// A stretch of text that no token reaches out of. Never empty.
struct Word {
  std::string_view text;
  bool starts_input = false;
};

using WordVisitor = FunctionRef<void(Word word)>;

// Cuts a word into smaller ones, and may respell them: a pre-tokenizer, in tokenizer.json's terms.
using Splitter = std::function<void(Word word, WordVisitor visit)>;

// Which words get a leading space if they have none.
enum class LeadingSpace { always, first, never };

struct Metaspace {
  std::string sign = std::string(space_sign);  // what replaces a space
  LeadingSpace leading_space = LeadingSpace::always;
  bool split = true;

  static Metaspace from_json(const Json& stage);
};

Splitter whitespace_splitter();
Splitter bert_splitter();
Splitter byte_level_splitter(bool add_leading_space, bool split = true);
Splitter metaspace_splitter(Metaspace options);

// From the "pre_tokenizer" of tokenizer.json.
std::vector<Splitter> read_splitters(const Json& part);

// Applies each splitter to the words of the one before it.
void split_words(Word word, std::span<const Splitter> splitters, WordVisitor visit);

}  // namespace treadle::tokenizers
