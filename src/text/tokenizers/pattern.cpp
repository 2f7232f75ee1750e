#include "text/tokenizers/pattern.h"

#include <oniguruma.h>

#include <array>
#include <memory>
#include <mutex>

#include "core/errors.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

const OnigUChar* bytes_of(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.empty() ? "" : text.data());
}

std::string describe_error(int status, OnigErrorInfo details = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  const int size = onig_error_code_to_str(message.data(), status, &details);
  return {message.begin(), message.begin() + size};
}

std::shared_ptr<OnigRegexType> compile(std::string_view expression, const std::string& origin) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    onig_initialize(&encoding, 1);
  });
  OnigRegex regex = nullptr;
  OnigErrorInfo details{};
  const OnigUChar* begin = bytes_of(expression);
  const int status = onig_new(&regex, begin, begin + expression.size(), ONIG_OPTION_NONE,
                              ONIG_ENCODING_UTF8, ONIG_SYNTAX_ONIGURUMA, &details);
  if (status != ONIG_NORMAL) {
    fail<FormatError>("{}: the regular expression {} is invalid: {}", origin,
                      json_quote(expression), describe_error(status, details));
  }
  return {regex, onig_free};
}

void search(OnigRegex regex, const std::string& origin, std::string_view text, MatchVisitor visit) {
  const auto release = [](OnigRegion* region) { onig_region_free(region, /*free_self=*/1); };
  const std::unique_ptr<OnigRegion, decltype(release)> region(onig_region_new());
  const OnigUChar* first = bytes_of(text);
  const OnigUChar* last = first + text.size();
  size_t previous_end = std::string_view::npos;
  for (size_t from = 0;;) {
    const int status =
        onig_search(regex, first, last, first + from, last, region.get(), ONIG_OPTION_NONE);
    if (status == ONIG_MISMATCH) return;
    if (status < 0) {
      fail<FormatError>("{}: a regular expression failed on the text: {}", origin,
                        describe_error(status));
    }
    const auto begin = static_cast<size_t>(region->beg[0]);
    const auto end = static_cast<size_t>(region->end[0]);
    if (end != previous_end) {
      visit(begin, end);
      from = previous_end = end;
    } else if (from < text.size()) {  // an empty match that touches the one before doesn't count
      from += first_character(text.substr(from)).size;
    } else {
      return;
    }
  }
}

}  // namespace

Pattern literal_pattern(std::string literal) {
  return [literal = std::move(literal)](std::string_view text, MatchVisitor visit) {
    if (literal.empty()) return;
    for (size_t begin = text.find(literal); begin != std::string_view::npos;
         begin = text.find(literal, begin + literal.size())) {
      visit(begin, begin + literal.size());
    }
  };
}

Pattern character_pattern(bool (*test)(char32_t)) {
  return [test](std::string_view text, MatchVisitor visit) {
    for (size_t offset = 0; offset < text.size();) {
      const Character character = first_character(text.substr(offset));
      if (test(character.code)) visit(offset, offset + character.size);
      offset += character.size;
    }
  };
}

Pattern regex_pattern(std::string_view expression, const std::string& origin) {
  return [regex = compile(expression, origin), origin](std::string_view text, MatchVisitor visit) {
    search(regex.get(), origin, text, visit);
  };
}

Pattern read_pattern(const Json& pattern) {
  if (pattern.contains("Regex")) {
    return regex_pattern(pattern["Regex"].as<std::string>(), pattern.origin());
  }
  return literal_pattern(pattern["String"].as<std::string>());
}

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view content) {
  std::string result;
  size_t copied = 0;
  pattern(text, [&](size_t begin, size_t end) {
    result.append(text.substr(copied, begin - copied)).append(content);
    copied = end;
  });
  result += text.substr(copied);
  return result;
}

}  // namespace treadle::tokenizers
