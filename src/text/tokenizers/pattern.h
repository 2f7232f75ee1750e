#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "formats/json.h"

namespace treadle::tokenizers {

using MatchVisitor = FunctionRef<void(size_t begin, size_t end)>;

// Visits the matches in a UTF-8 text, left to right and without overlap.
using Pattern = std::function<void(std::string_view text, MatchVisitor visit)>;

Pattern literal_pattern(std::string literal);
// Each character that passes the test is a match.
Pattern character_pattern(bool (*test)(char32_t));
// In Oniguruma's syntax. `origin` names the file in errors.
Pattern regex_pattern(std::string_view expression, const std::string& origin = "tokenizer");
// From {"String": ...} or {"Regex": ...}.
Pattern read_pattern(const Json& pattern);

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view content);

// What a word is made of, for the inside of a character class. Oniguruma's \w differs a little.
inline constexpr std::string_view word_characters =
    R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";

}  // namespace treadle::tokenizers
