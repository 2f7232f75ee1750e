#include "text/jinja/strings.h"

#include <algorithm>

#include "text/jinja/budget.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

// How many bytes at one end of `text` are characters that pass the test.
template <class Test>
size_t run_size(std::string_view text, bool from_right, const Test& passes) {
  size_t size = 0;
  while (size < text.size()) {
    spend_steps();
    const Character next = from_right ? last_character(text.substr(0, text.size() - size))
                                      : first_character(text.substr(size));
    if (!passes(next.code)) break;
    size += next.size;
  }
  return size;
}

// The part of a text that is still to be split, which is eaten from one end.
class Remainder {
 public:
  Remainder(const Text& text, bool from_right)
      : text_(text), from_right_(from_right), end_(text.size()) {}

  std::string_view bytes() const { return text_.bytes().substr(begin_, end_ - begin_); }
  void drop(size_t size) { from_right_ ? end_ -= size : begin_ += size; }
  Text take(size_t size) {
    drop(size);
    return from_right_ ? text_.part(end_, end_ + size) : text_.part(begin_ - size, begin_);
  }

 private:
  const Text& text_;
  bool from_right_;
  size_t begin_ = 0;
  size_t end_;
};

Items split_at_spaces(Remainder rest, int64_t limit, bool from_right) {
  const auto in_word = [](char32_t code) { return !is_python_space(code); };
  Items parts;
  while (true) {
    rest.drop(run_size(rest.bytes(), from_right, is_python_space));
    if (rest.bytes().empty()) return parts;
    const bool is_last = std::ssize(parts) == limit;
    parts.emplace_back(
        rest.take(is_last ? rest.bytes().size() : run_size(rest.bytes(), from_right, in_word)));
  }
}

Items split_at(Remainder rest, std::string_view separator, int64_t limit, bool from_right) {
  if (separator.empty()) fault("the separator is empty");
  Items parts;
  while (std::ssize(parts) != limit) {
    const std::string_view bytes = rest.bytes();
    const size_t found = from_right ? find_last(bytes, separator) : find_first(bytes, separator);
    if (found == npos) break;
    parts.emplace_back(rest.take(from_right ? bytes.size() - found - separator.size() : found));
    rest.drop(separator.size());
  }
  parts.emplace_back(rest.take(rest.bytes().size()));
  return parts;
}

bool ends_a_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

}  // namespace

bool is_python_space(char32_t code) {
  return is_space(code) || (code >= 0x1C && code <= 0x1F);
}

std::string_view without_leading_space(std::string_view text) {
  return text.substr(run_size(text, /*from_right=*/false, is_python_space));
}

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.size() - run_size(text, /*from_right=*/true, is_python_space));
}

// The library's searches can take quadratic time, so these pay for each comparison.
size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from <= text.size() ? from : npos;
  while (from + part.size() <= text.size()) {
    const size_t start = std::min(text.find(part[0], from), text.size());
    spend_reading(start - from + part.size());
    if (text.substr(start).starts_with(part)) return start;
    from = start + 1;
  }
  return npos;
}

size_t find_last(std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  while (text.size() >= part.size()) {
    const size_t end = text.rfind(part.back()) + 1;
    spend_reading(text.size() - end + part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
    text = text.substr(0, std::max<size_t>(end, 1) - 1);
  }
  return npos;
}

size_t offset_of(std::string_view text, int64_t index) {
  size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    const bool starts_character = (static_cast<uint8_t>(text[offset]) & 0xC0) != 0x80;
    if (starts_character && index-- <= 0) break;
  }
  spend_reading(offset);
  return offset;
}

Text strip(const Text& text, const Value& characters, bool left, bool right) {
  const bool spaces = characters.is(Kind::none);
  const std::string_view listed = spaces ? "" : characters.bytes();
  const auto goes = [&](char32_t code) {
    if (spaces) return is_python_space(code);
    std::string character;
    append_utf8(character, code);
    return find_first(listed, character) != npos;
  };
  const size_t begin = left ? run_size(text.bytes(), /*from_right=*/false, goes) : 0;
  const size_t cut = right ? run_size(text.bytes().substr(begin), /*from_right=*/true, goes) : 0;
  return text.part(begin, text.size() - cut);
}

Items split(const Text& text, const Value& separator, int64_t limit, bool from_right) {
  const Remainder whole(text, from_right);
  Items parts = separator.is(Kind::none) ? split_at_spaces(whole, limit, from_right)
                                         : split_at(whole, separator.bytes(), limit, from_right);
  if (from_right) std::reverse(parts.begin(), parts.end());
  return parts;
}

Items split_lines(const Text& text, bool keep_ends) {
  const auto in_line = [](char32_t code) { return !ends_a_line(code); };
  Items lines;
  for (size_t begin = 0, next = 0; begin < text.size(); begin = next) {
    const size_t end = begin + run_size(text.bytes().substr(begin), /*from_right=*/false, in_line);
    const std::string_view rest = text.bytes().substr(end);
    next = end + (rest.empty() ? 0 : rest.starts_with("\r\n") ? 2 : first_character(rest).size);
    lines.emplace_back(text.part(begin, keep_ends ? next : end));
  }
  return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit) {
  Text result;
  size_t done = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t found = find_first(text.bytes(), old, from);
    if (found == npos) break;
    result.append(text, done, found);
    result.append(replacement);
    from = done = found + old.size();
    if (old.empty()) from += std::max<size_t>(1, offset_of(text.bytes().substr(from), 1));
  }
  result.append(text, done);
  return result;
}

Text join(const Items& items, const Text& separator) {
  spend_steps(items.size());
  Text result;
  for (const Value& item : items) {
    if (&item != items.data()) result.append(separator);
    result.append(item.text());
  }
  return result;
}

}  // namespace treadle::jinja
