#include "text/jinja/lexer.h"

#include <algorithm>

#include "text/jinja/budget.h"
#include "text/jinja/literals.h"
#include "text/jinja/strings.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

// Every line ends with LF, except that the last loses its end.
std::string with_plain_line_ends(std::string_view source) {
  std::string result;
  for (size_t offset = 0; offset < source.size(); ++offset) {
    if (!source.substr(offset).starts_with("\r\n")) {
      result += source[offset] == '\r' ? '\n' : source[offset];
    }
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

bool is_decimal(char byte) {
  return byte >= '0' && byte <= '9';
}

bool is_in_name(char byte) {
  return is_decimal(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') ||
         (byte >= 'A' && byte <= 'Z');
}

// Of the `{{`, `{%` or `{#` that `tag` starts with, and its `-` or `+`.
size_t opening_size(std::string_view tag) {
  return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? 3 : 2;
}

// Of the end of a tag, with the white space that it swallows, or 0 if `rest` doesn't start with it.
size_t closing_size(std::string_view rest, std::string_view closer, bool trims_line_end) {
  if (rest.starts_with(closer)) return trims_line_end && rest.substr(2).starts_with('\n') ? 3 : 2;
  if (rest.empty() || !rest.substr(1).starts_with(closer)) return 0;
  if (rest[0] == '-') return rest.size() - without_leading_space(rest.substr(3)).size();
  return rest[0] == '+' && closer != "}}" ? 3 : 0;
}

// Of the tag `{% raw %}` or `{% endraw %}`, or 0 if `tag` doesn't start with it.
size_t raw_tag_size(std::string_view tag, std::string_view word) {
  if (!tag.starts_with("{%")) return 0;
  std::string_view rest = without_leading_space(tag.substr(opening_size(tag)));
  if (!rest.starts_with(word)) return 0;
  rest = without_leading_space(rest.substr(word.size()));
  const size_t size = closing_size(rest, "%}", /*trims_line_end=*/word == "endraw");
  return size == 0 ? 0 : tag.size() - rest.size() + size;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) { set_line(line_); }

  std::vector<Token> run() {
    while (read_text(next_tag())) {
      if (const size_t size = raw_tag_size(rest_, "raw")) {
        skip(size);
        read_raw_text();
      } else if (rest_[1] == '#') {
        skip_comment();
      } else {
        read_tag();
      }
    }
    tokens_.push_back({Token::Type::end, line_});
    return std::move(tokens_);
  }

 private:
  void skip(size_t size) {
    if (size == 0) return;
    previous_ = rest_[size - 1];
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + size, '\n'));
    rest_.remove_prefix(size);
    set_line(line_);
  }

  void take(Token::Type type, size_t size) {
    tokens_.push_back({type, line_, std::string(rest_.substr(0, size))});
    skip(size);
  }

  size_t next_tag() const {
    for (size_t offset = 0; offset + 1 < rest_.size(); ++offset) {
      const char next = rest_[offset + 1];
      if (rest_[offset] == '{' && (next == '{' || next == '%' || next == '#')) return offset;
    }
    return rest_.size();
  }

  // Returns whether a tag follows.
  bool read_text(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size);
    if (opening_size(tag) == 3) {
      if (tag[2] == '-') text = without_trailing_space(text);
    } else if (!tag.empty() && tag[1] != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool is_indentation = (line_start > 0 || previous_ == '\n') &&
                                  without_leading_space(text.substr(line_start)).empty();
      if (is_indentation) text = text.substr(0, line_start);
    }
    if (!text.empty()) tokens_.push_back({Token::Type::text, line_, "", Text(text)});
    skip(size);
    return !tag.empty();
  }

  void read_raw_text() {
    for (size_t end = rest_.find("{%"); end != npos; end = rest_.find("{%", end + 1)) {
      const size_t size = raw_tag_size(rest_.substr(end), "endraw");
      if (size == 0) continue;
      read_text(end);
      return skip(size);
    }
    fault("\"raw\" has no \"endraw\"");
  }

  void skip_comment() {
    skip(opening_size(rest_));
    const size_t end = rest_.find("#}");
    if (end == npos) fault("a comment is not closed");
    skip(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    skip(closing_size(rest_, "#}", /*trims_line_end=*/true));
  }

  void read_tag() {
    const bool is_block = rest_[1] == '%';
    const std::string closer = is_block ? "%}" : "}}";
    const size_t modifiers = opening_size(rest_) - 2;
    take(Token::Type::sign, 2);
    skip(modifiers);
    int open_braces = 0;  // inside a dict, `}}` doesn't end the tag
    while (true) {
      skip(rest_.size() - without_leading_space(rest_).size());
      if (rest_.empty()) fault("expected \"{}\", not the end of the template", closer);
      if (const size_t size = open_braces > 0 ? 0 : closing_size(rest_, closer, is_block)) {
        tokens_.push_back({Token::Type::sign, line_, closer});
        return skip(size);
      }
      open_braces += rest_[0] == '{' ? 1 : rest_[0] == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    const char first = rest_[0];
    if (first == '"' || first == '\'' || is_decimal(first)) {
      const Literal literal =
          is_decimal(first) ? read_number(rest_, previous_ == '.') : read_string(rest_);
      tokens_.push_back({Token::Type::literal, line_, "", literal.value});
      return skip(literal.size);
    }
    if (is_in_name(first)) {
      const size_t size = std::find_if_not(rest_.begin(), rest_.end(), is_in_name) - rest_.begin();
      if (size > max_name_bytes) fail_on_limit(max_name_bytes, "bytes in a name");
      return take(Token::Type::name, size);
    }
    for (const std::string_view sign : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(sign)) return take(Token::Type::sign, 2);
    }
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(first) == npos) {
      unsupported("the character \"{}\" in a tag", rest_.substr(0, first_character(rest_).size));
    }
    take(Token::Type::sign, 1);
  }

  std::string_view rest_;
  char previous_ = '\n';
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  return Lexer(with_plain_line_ends(source)).run();
}

}  // namespace treadle::jinja
