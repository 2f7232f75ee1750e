#include "tasks/speech/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "text/unicode.h"

namespace treadle {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool is_punctuation(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_PC && category_of(code) <= UTF8PROC_CATEGORY_PO;
}

bool is_mark(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_MN && category_of(code) <= UTF8PROC_CATEGORY_ME;
}

bool is_opening(char32_t code) {
  return category_of(code) == UTF8PROC_CATEGORY_PS || category_of(code) == UTF8PROC_CATEGORY_PI;
}

bool is_in_unspaced_script(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks{{
      {0x0E00, 0x109F},    // Thai, Lao, Tibetan, Myanmar
      {0x1780, 0x17FF},    // Khmer
      {0x3000, 0x30FF},    // ideographic punctuation, kana
      {0x3400, 0x9FFF},    // ideographs
      {0xF900, 0xFAFF},    // compatibility ideographs
      {0xFF00, 0xFF9F},    // full-width forms
      {0x20000, 0x3FFFF},  // rare ideographs
  }};
  return std::ranges::any_of(
      blocks, [&](const auto& block) { return code >= block.first && code <= block.second; });
}

// French sets these after a space.
bool is_closing(char32_t code) {
  return std::u32string_view(U"?!:;,»").find(code) != std::u32string_view::npos;
}

}  // namespace

bool starts_word(std::string_view word, std::string_view piece) {
  if (piece.empty() || is_unspoken(word)) return false;
  const char32_t first = first_character(piece).code;
  const char32_t last = last_character(word).code;
  if (is_space(first) || is_space(last)) {
    return is_blank(piece) || !is_closing(first_character(trim_start(piece)).code);
  }
  if (is_mark(first) || (is_punctuation(first) && !is_opening(first))) return false;
  return is_in_unspaced_script(first) || is_in_unspaced_script(last);
}

bool is_unspoken(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!is_space(character.code) && !is_punctuation(character.code)) return false;
    text.remove_prefix(character.size);
  }
  return true;
}

bool ends_clause(std::string_view word) {
  return !word.empty() && is_punctuation(last_character(word).code);
}

}  // namespace treadle
