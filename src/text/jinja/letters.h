#pragma once

#include <string_view>

#include "text/jinja/text.h"

// Python's classes of characters, and its changes of case.

namespace treadle::jinja {

bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

// Whether there are letters that have a case, and all of them have this one.
bool is_lower_case(std::string_view text);
bool is_upper_case(std::string_view text);

enum class Case {
  lower,
  upper,
  capitalized,
  title,        // a word starts after anything but a letter, as in str.title
  spaced_title  // a word starts after a space, a hyphen or a bracket, as in Jinja's filter
};

Text change_case(const Text& text, Case wanted);

}  // namespace treadle::jinja
