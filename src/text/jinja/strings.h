#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Searching and cutting strings as Python does. A negative `limit` is no limit.

namespace treadle::jinja {

bool is_python_space(char32_t code);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// Offsets in bytes, or npos.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);
// Of the character at `index`, or of the end.
size_t offset_of(std::string_view text, int64_t index);

// `characters` is a string, or none for white space.
Text strip(const Text& text, const Value& characters, bool left, bool right);
// `separator` is a string, or none for runs of white space.
Items split(const Text& text, const Value& separator, int64_t limit, bool from_right);
Items split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit);
// The items must be strings.
Text join(const Items& items, const Text& separator);

}  // namespace treadle::jinja
