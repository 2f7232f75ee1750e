#include "text/jinja/literals.h"

#include <charconv>
#include <string>

#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

// `rest` follows a backslash. Returns how much of it the escape takes.
size_t append_escape(std::string_view rest, std::string& text) {
  const char letter = rest[0];
  if (letter == '\n') return 1;
  if (const size_t index = std::string_view("\\'\"abfnrtv").find(letter); index != npos) {
    text += "\\'\"\a\b\f\n\r\t\v"[index];
    return 1;
  }
  if (letter == 'N') unsupported("the escape \\N");
  const size_t width = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  const std::string_view digits = width > 0 ? rest.substr(1, width) : rest.substr(0, 3);
  uint32_t code = 0;
  const char* end =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, width > 0 ? 16 : 8).ptr;
  const size_t size = end - rest.data();
  if ((width > 0 && size != width + 1) || code > 0x10FFFF) fault("a faulty escape \\{}", letter);
  if (code >= 0xD800 && code <= 0xDFFF) unsupported("the surrogate \\{}", rest.substr(0, size));
  append_utf8(text, size == 0 ? '\\' : code);  // an unknown escape keeps its backslash
  return size;
}

// The end of the digits at `offset`, which may have single underscores between them.
size_t end_of_digits(std::string_view source, size_t offset, int base) {
  const std::string_view digits =
      std::string_view("0123456789abcdefABCDEF").substr(0, base == 16 ? 22 : base);
  const auto is_digit = [&](size_t at) {
    return at < source.size() && digits.find(source[at]) != npos;
  };
  while (is_digit(offset)) offset += is_digit(offset + 2) && source[offset + 1] == '_' ? 2 : 1;
  return offset;
}

// The end of the fraction and the exponent that follow the whole digits.
size_t end_of_real(std::string_view source, size_t end) {
  for (const std::string_view mark : {".", "e", "E", "e+", "E+", "e-", "E-"}) {
    if (!source.substr(end).starts_with(mark)) continue;
    const size_t after = end_of_digits(source, end + mark.size(), 10);
    if (after == end + mark.size()) continue;
    end = after;
    if (mark != ".") break;
  }
  return end;
}

}  // namespace

Literal read_string(std::string_view source) {
  std::string text;
  for (size_t offset = 1; offset < source.size();) {
    const char byte = source[offset++];
    if (byte == source[0]) return {Text(text), offset};
    if (byte == '\\' && offset < source.size()) {
      offset += append_escape(source.substr(offset), text);
    } else {
      text += byte;
    }
  }
  fault("a string is not closed");
}

Literal read_number(std::string_view source, bool follows_dot) {
  const std::string_view prefix = source.substr(0, 2);
  const int base = prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : 10;
  const size_t begin = base == 10 ? 0 : 2;
  const size_t whole_end = end_of_digits(source, begin, base);
  const size_t end = base == 10 && !follows_dot ? end_of_real(source, whole_end) : whole_end;
  std::string digits(source.substr(begin, end - begin));
  std::erase(digits, '_');
  if (digits.empty()) fault("\"{}\" is followed by no digits", prefix);
  const char* last = digits.data() + digits.size();
  if (end > whole_end) {
    double real = 0;
    if (std::from_chars(digits.data(), last, real).ec != std::errc()) {
      unsupported("the float {}, which is out of range,", excerpt(digits));
    }
    return {real, end};
  }
  int64_t whole = 0;
  if (std::from_chars(digits.data(), last, whole, base).ec != std::errc()) fail_on_overflow();
  return {whole, end};
}

}  // namespace treadle::jinja
