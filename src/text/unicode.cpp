#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/errors.h"

namespace treadle {
namespace {

bool is_continuation(char byte) {
  return (static_cast<uint8_t>(byte) & 0xC0) == 0x80;
}

bool starts_long_character(uint8_t byte) {
  return byte >= 0xC2 && byte <= 0xF4;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  if (!starts_long_character(lead)) return {};
  const size_t size = 2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t lowest = 0x80;
  uint8_t highest = 0xBF;
  if (lead == 0xE0) lowest = 0xA0;
  if (lead == 0xF0) lowest = 0x90;
  if (lead == 0xED) highest = 0x9F;
  if (lead == 0xF4) highest = 0x8F;
  char32_t code = lead & (0x7FU >> size);
  for (size_t index = 1; index < size; ++index) {
    const auto byte = static_cast<uint8_t>(index < text.size() ? text[index] : 0);
    if (byte < lowest || byte > highest) return {.size = index};
    code = code << 6 | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size, true};
}

Character last_character(std::string_view text) {
  size_t size = 1;
  while (size < 4 && size < text.size() && is_continuation(text[text.size() - size])) ++size;
  const Character character = first_character(text.substr(text.size() - size));
  return character.size == size ? character : Character{};
}

bool is_unfinished_character(std::string_view bytes) {
  if (bytes.empty() || !starts_long_character(bytes[0])) return false;
  const Character character = first_character(bytes);
  return !character.valid && character.size == bytes.size();
}

int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation);
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    if (!character.valid) return offset;
    offset += character.size;
  }
  return std::string_view::npos;
}

void check_utf8(std::string_view text, std::string_view what) {
  const size_t offset = find_invalid_utf8(text);
  if (offset == std::string_view::npos) return;
  fail<ArgumentError>("{} is not valid UTF-8: byte {:#04x} at offset {}; convert it to UTF-8", what,
                      static_cast<uint8_t>(text[offset]), offset);
}

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_blank(std::string_view text) {
  return trim_start(text).empty();
}

std::string_view trim(std::string_view text) {
  return trim_end(trim_start(text));
}

std::string_view trim_start(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!is_space(character.code)) break;
    text.remove_prefix(character.size);
  }
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    const Character character = last_character(text);
    if (!is_space(character.code)) break;
    text.remove_suffix(character.size);
  }
  return text;
}

std::string to_lower(std::string_view text) {
  constexpr char32_t dotted_capital_i = 0x130;  // the one letter whose lower case is two characters
  std::string lower;
  lower.reserve(text.size());
  for (const char32_t code : Characters(text)) {
    append_utf8(lower, utf8proc_tolower(static_cast<int32_t>(code)));
    if (code == dotted_capital_i) lower += "\u0307";
  }
  return lower;
}

}  // namespace treadle
