#include "text/jinja/text.h"

#include <algorithm>

#include "text/jinja/budget.h"

namespace treadle::jinja {

bool Text::is_quoted(size_t offset) const {
  const auto span = first_span_past(offset);
  return span != quoted_.end() && span->begin <= offset;
}

void Text::append(std::string_view bytes, bool quoted) {
  spend_steps();
  if (bytes.size() > max_string_bytes - size()) {
    fail_on_limit(max_string_bytes, "bytes in a string or the output");
  }
  spend_bytes(bytes.size());
  if (quoted) quote({size(), size() + bytes.size()});
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t begin, size_t end) {
  end = std::min(end, other.size());
  if (begin >= end) return;
  const size_t start = size();
  append(other.bytes().substr(begin, end - begin));
  for (auto span = other.first_span_past(begin); span != other.quoted_.end() && span->begin < end;
       ++span) {
    quote({start + std::max(span->begin, begin) - begin, start + std::min(span->end, end) - begin});
  }
}

Text Text::part(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

void Text::quote(Span span) {
  if (span.begin == span.end) return;
  if (!quoted_.empty() && quoted_.back().end == span.begin) {
    quoted_.back().end = span.end;
    return;
  }
  spend_bytes(sizeof(Span));
  quoted_.push_back(span);
}

std::vector<Text::Span>::const_iterator Text::first_span_past(size_t offset) const {
  return std::partition_point(quoted_.begin(), quoted_.end(),
                              [&](const Span& span) { return span.end <= offset; });
}

}  // namespace treadle::jinja
