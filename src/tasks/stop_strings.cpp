#include "tasks/stop_strings.h"

#include <algorithm>

#include "core/errors.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"

namespace treadle {

StopStrings::StopStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {
  if (strings_.size() > max_count) {
    fail<ArgumentError>("stop takes at most {} strings, not {}", max_count, strings_.size());
  }
  for (const std::string& string : strings_) {
    check_utf8(string, "a stop string");
    if (string.empty() || string.size() > max_bytes) {
      fail<ArgumentError>("a stop string must have 1 to {} bytes, not {}", max_bytes,
                          string.size());
    }
    longest_ = std::max(longest_, string.size());
  }
}

void StopStrings::apply_to(Request& request, const Runtime& runtime,
                           std::span<const int32_t> context) const {
  if (strings_.empty()) return;
  const Tokenizer& tokenizer = runtime.tokenizer;
  for (const std::string& string : strings_) {
    const std::optional<int32_t> id = tokenizer.token_to_id(string);
    if (id && *id < runtime.model.spec.vocabulary_size && tokenizer.decode({&*id, 1}).empty() &&
        !tokenizer.decode({&*id, 1}, {.skip_special_tokens = false}).empty()) {
      request.search.end_tokens.push_back(*id);
    }
  }
  // Every step is checked, so a match ends in the newest token, and spans at most a token a byte.
  // The few more tokens settle spaces and split characters.
  constexpr size_t margin = 4;
  context = context.last(std::min(context.size(), margin));
  request.stops = [*this, tokenizer, before = std::vector(context.begin(), context.end())](
                      std::span<const int32_t> generated) {
    const size_t skipped = generated.size() - std::min(generated.size(), longest_ + margin);
    StreamDecoder decoder(tokenizer, skipped > 0 ? generated.subspan(skipped - 1, 1) : before);
    std::string text;
    for (const int32_t token : generated.subspan(skipped)) text += decoder.push(token);
    return find_in(text + decoder.flush()) != std::string::npos;
  };
}

size_t StopStrings::find_in(std::string_view text) const {
  size_t first = std::string_view::npos;
  for (const std::string& string : strings_) first = std::min(first, text.find(string));
  return first;
}

size_t StopStrings::safe_length(std::string_view text) const {
  const size_t end = std::min(find_in(text), text.size());
  for (size_t start = text.size() - std::min(text.size(), longest_); start < end; ++start) {
    for (const std::string& string : strings_) {
      if (string.starts_with(text.substr(start))) return start;
    }
  }
  return end;
}

}  // namespace treadle
