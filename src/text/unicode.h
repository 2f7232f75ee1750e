#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace treadle {

inline constexpr char32_t replacement_character = 0xFFFD;

struct Character {
  char32_t code = replacement_character;
  size_t size = 1;  // in bytes
  bool valid = false;
};

// Of a text that isn't empty. Bytes that form no character give U+FFFD, one for each run that
// starts a character but doesn't finish it, as the Unicode standard recommends.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

// Whether all of `bytes` are the start of one character, which more bytes could finish.
bool is_unfinished_character(std::string_view bytes);

// for (const char32_t code : Characters(text))
class Characters {
 public:
  explicit Characters(std::string_view text) : rest_(text) { ++*this; }

  Characters begin() const { return *this; }
  static std::nullptr_t end() { return nullptr; }
  bool operator!=(std::nullptr_t) const { return current_.size > 0; }
  char32_t operator*() const { return current_.code; }
  void operator++() {
    current_ = rest_.empty() ? Character{.size = 0} : first_character(rest_);
    rest_.remove_prefix(current_.size);
  }

 private:
  std::string_view rest_;
  Character current_;
};

int64_t count_characters(std::string_view text);

void append_utf8(std::string& text, char32_t code);

// The offset of the first byte that is no part of a character, or npos.
size_t find_invalid_utf8(std::string_view text);
// Throws an ArgumentError that names the text as `what`, unless it is UTF-8.
void check_utf8(std::string_view text, std::string_view what);

// By Unicode's White_Space property.
bool is_space(char32_t code);
bool is_blank(std::string_view text);
std::string_view trim(std::string_view text);
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

// Character by character, whatever the language.
std::string to_lower(std::string_view text);

}  // namespace treadle
