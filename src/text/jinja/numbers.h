#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace treadle::jinja {

// The decimal number that all of `text` spells, if it is in range.
template <class Number>
std::optional<Number> number_spelled_by(std::string_view text) {
  Number number = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
  if (read.ptr != text.data() + text.size() || read.ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace treadle::jinja
