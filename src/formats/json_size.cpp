#include "formats/json_size.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/platform/files.h"

namespace treadle {
namespace {

// Each takes the offset of what opens it, and gives that of its last byte, or one past the text.
size_t end_of_string(std::string_view text, size_t offset) {
  for (++offset; offset < text.size() && text[offset] != '"'; ++offset) {
    if (text[offset] == '\\') ++offset;
  }
  return offset;
}

size_t end_of_comment(std::string_view text, size_t offset) {
  if (text.substr(offset).starts_with("/*")) {
    return std::min(text.find("*/", offset + 2), text.size()) + 1;
  }
  while (offset < text.size() && text[offset] != '\n' && text[offset] != '\r') ++offset;
  return offset;
}

bool starts_number(std::string_view text, size_t offset) {
  const auto is_digit = [](char sign) { return sign >= '0' && sign <= '9'; };
  return is_digit(text[offset]) && (offset == 0 || !is_digit(text[offset - 1]));
}

}  // namespace

void check_json_size(std::string_view text, int64_t max_values, const std::string& origin) {
  if (std::ssize(text) <= std::min(max_values, max_json_stretch_bytes)) return;
  // Every value but the root follows a comma or an opening bracket.
  int64_t values = 1;
  size_t stretch_start = 0;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const char sign = text[offset];
    if (sign == '"') {
      const size_t start = std::exchange(offset, end_of_string(text, offset)) + 1;
      if (std::cmp_greater(offset - start, max_json_string_bytes)) {
        fail<FormatError>("{}: the string at byte {} is longer than the limit of {} bytes", origin,
                          start, max_json_string_bytes);
      }
      stretch_start = offset;
    } else if (starts_number(text, offset)) {
      stretch_start = offset;
    } else if (sign == '/') {
      offset = end_of_comment(text, offset);
    } else if ((sign == ',' || sign == '[' || sign == '{') && ++values > max_values) {
      fail<FormatError>("{}: the JSON has more than the limit of {} values", origin, max_values);
    }
    if (std::cmp_greater(offset - stretch_start, max_json_stretch_bytes)) {
      fail<FormatError>("{}: no string or number starts within the limit of {} bytes after byte {}",
                        origin, max_json_stretch_bytes, stretch_start);
    }
  }
}

Json parse_json_file(std::string_view text, std::string origin) {
  check_text_file_size(std::ssize(text), origin);
  check_json_size(text, max_json_file_values, origin);
  return Json::parse(text, std::move(origin));
}

void check_text_file_size(int64_t bytes, const std::string& origin) {
  platform::check_file_size(bytes, Json::max_file_bytes, origin);
}

}  // namespace treadle
