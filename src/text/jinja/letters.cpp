#include "text/jinja/letters.h"

#include <utf8proc.h>

#include <array>
#include <string>

#include "text/jinja/budget.h"
#include "text/jinja/strings.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

bool is_in(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

bool has_case(char32_t code) {
  return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

bool all_cased_are(std::string_view text, utf8proc_category_t category) {
  spend_steps(text.size());
  bool found = false;
  for (const char32_t code : Characters(text)) {
    if (!has_case(code)) continue;
    if (!is_in(code, category, category)) return false;
    found = true;
  }
  return found;
}

// A small letter that folds to several, such as ß or a ligature, has as many capitals.
std::string raised(char32_t code, bool as_title) {
  std::array<int32_t, 4> parts{static_cast<int32_t>(code)};
  utf8proc_ssize_t count = 1;
  if (code >= 0x80 && is_in(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL)) {
    count =
        utf8proc_decompose_char(parts[0], parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
  }
  std::string result;
  for (int index = 0; index < count; ++index) {
    const int32_t part = parts[index];
    append_utf8(result, !as_title    ? utf8proc_toupper(part)
                        : index == 0 ? utf8proc_totitle(part)
                                     : part);
  }
  return result;
}

// Of the first character of `rest`. A sigma has its own form at the end of a word.
std::string lowered(char32_t previous, std::string_view rest) {
  const Character character = first_character(rest);
  const std::string_view after = rest.substr(character.size);
  const bool is_final_sigma = character.code == U'Σ' && has_case(previous) &&
                              (after.empty() || !has_case(first_character(after).code));
  return is_final_sigma ? "ς" : to_lower(rest.substr(0, character.size));
}

bool is_raised(Case wanted, bool is_first, char32_t previous) {
  if (wanted == Case::title) return !has_case(previous);
  if (wanted == Case::spaced_title) {
    return is_python_space(previous) ||
           std::u32string_view(U"-({[<").find(previous) != std::string::npos;
  }
  return wanted == Case::upper || (wanted == Case::capitalized && is_first);
}

}  // namespace

bool is_letter(char32_t code) {
  return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(char32_t code) {
  return is_in(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || is_in(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
  return code == ' ' || is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_lower_case(std::string_view text) {
  return all_cased_are(text, UTF8PROC_CATEGORY_LL);
}

bool is_upper_case(std::string_view text) {
  return all_cased_are(text, UTF8PROC_CATEGORY_LU);
}

Text change_case(const Text& text, Case wanted) {
  const bool as_title = wanted == Case::title || wanted == Case::capitalized;
  spend_steps(text.size());
  Text result;
  char32_t previous = ' ';
  for (size_t offset = 0; offset < text.size();) {
    const std::string_view rest = text.bytes().substr(offset);
    const Character character = first_character(rest);
    result.append(is_raised(wanted, offset == 0, previous) ? raised(character.code, as_title)
                                                           : lowered(previous, rest),
                  text.is_quoted(offset));
    previous = character.code;
    offset += character.size;
  }
  return result;
}

}  // namespace treadle::jinja
