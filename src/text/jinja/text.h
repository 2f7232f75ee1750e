#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::jinja {

// UTF-8 that remembers which of its bytes are quoted: taken from the template's input, and not
// written by the template. Offsets count bytes.
class Text {
 public:
  struct Span {
    size_t begin = 0;
    size_t end = 0;
  };

  Text() = default;
  explicit Text(std::string_view bytes, bool quoted = false) { append(bytes, quoted); }
  // A copy is made with `part` or `append`, which pay for it.
  Text(const Text&) = delete;
  Text(Text&&) = default;
  Text& operator=(Text&&) = default;

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  // In order, and apart from each other.
  const std::vector<Span>& quoted_spans() const { return quoted_; }
  bool is_quoted(size_t offset) const;

  void append(std::string_view bytes, bool quoted = false);
  // `other` must be another text.
  void append(const Text& other, size_t begin = 0, size_t end = std::string_view::npos);
  Text part(size_t begin, size_t end = std::string_view::npos) const;

 private:
  void quote(Span span);
  std::vector<Span>::const_iterator first_span_past(size_t offset) const;

  std::string bytes_;
  std::vector<Span> quoted_;
};

}  // namespace treadle::jinja
