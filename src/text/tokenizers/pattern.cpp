#include "text/tokenizers/pattern.h"

#include <oniguruma.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "core/errors.h"
#include "text/tokenizers/growth.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

constexpr size_t max_expression_bytes = size_t{64} << 10;

const OnigUChar* bytes_of(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.empty() ? "" : text.data());
}

std::string describe_error(int status, OnigErrorInfo details = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  const int size = onig_error_code_to_str(message.data(), status, &details);
  return {message.begin(), message.begin() + size};
}

std::shared_ptr<OnigRegexType> compile(std::string_view expression, const std::string& origin) {
  if (expression.size() > max_expression_bytes) {
    fail<FormatError>("{}: a regular expression has {} bytes, and the limit is {}", origin,
                      expression.size(), max_expression_bytes);
  }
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

// Finds the matches in one text. Oniguruma limits how often a search goes back, but doesn't tell
// how often it did. So a search that needs more than a little is repeated with twice the limit,
// which is paid from an allowance for the whole text.
class Searcher {
 public:
  Searcher(OnigRegex regex, std::string_view text)
      : regex_(regex), text_(text), allowance_(spare_retries + retries_per_byte * text.size()) {}

  // Oniguruma's status.
  int find(size_t from) {
    const OnigUChar* first = bytes_of(text_);
    const OnigUChar* last = first + text_.size();
    for (size_t retries = retries_per_byte;; retries *= 2) {
      onig_set_retry_limit_in_search_of_match_param(limits_.get(), retries);
      const int status = onig_search_with_param(regex_, first, last, first + from, last,
                                                region_.get(), ONIG_OPTION_NONE, limits_.get());
      if (status != ONIGERR_RETRY_LIMIT_IN_SEARCH_OVER || 2 * retries > allowance_) return status;
      allowance_ -= 2 * retries;
    }
  }

  size_t match_begin() const { return region_->beg[0]; }
  size_t match_end() const { return region_->end[0]; }

 private:
  static constexpr size_t retries_per_byte = 1024;
  static constexpr size_t spare_retries = size_t{1} << 16;

  struct Release {
    void operator()(OnigRegion* region) const { onig_region_free(region, /*free_self=*/1); }
    void operator()(OnigMatchParam* limits) const { onig_free_match_param(limits); }
  };

  OnigRegex regex_;
  std::string_view text_;
  size_t allowance_;
  std::unique_ptr<OnigRegion, Release> region_{onig_region_new()};
  std::unique_ptr<OnigMatchParam, Release> limits_{onig_new_match_param()};
};

void search(OnigRegex regex, const std::string& origin, std::string_view text, MatchVisitor visit) {
  Searcher searcher(regex, text);
  size_t previous_end = std::string_view::npos;
  for (size_t from = 0;;) {
    const int status = searcher.find(from);
    if (status == ONIG_MISMATCH) return;
    if (status < 0) {
      fail<FormatError>("{}: a regular expression failed on the text: {}", origin,
                        describe_error(status));
    }
    // With \K, an expression can put the start of its match anywhere.
    const size_t end = std::max(searcher.match_end(), from);
    const size_t begin = std::clamp(searcher.match_begin(), from, end);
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
    check_growth(result.size(), text.size());
    copied = end;
  });
  result += text.substr(copied);
  return result;
}

}  // namespace treadle::tokenizers
