#pragma once

#include <string_view>

namespace treadle {

// Whether `piece`, one or more whole characters, begins a new word after `word`. Spaces part words,
// and so does every piece in a script that has none. Punctuation stays with the word beside it.
bool starts_word(std::string_view word, std::string_view piece);

// Whether a text holds nothing but punctuation and space.
bool is_unspoken(std::string_view text);

// Whether a word ends in a comma, a full stop or the like.
bool ends_clause(std::string_view word);

}  // namespace treadle
