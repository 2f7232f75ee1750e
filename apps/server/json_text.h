#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::server {

class JsonText;
using Members = std::vector<std::pair<std::string_view, JsonText>>;

// A value, written as JSON on one line. A string is always quoted, so none can add structure.
// NOLINTBEGIN(google-explicit-constructor): objects read like their JSON.
class JsonText {
 public:
  JsonText(std::nullptr_t /*null*/ = nullptr) : text_("null") {}
  JsonText(const char* text) : JsonText(std::string_view(text)) {}
  JsonText(const std::string& text) : JsonText(std::string_view(text)) {}
  JsonText(std::string_view text);
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  // What isn't finite becomes ±9999, as in OpenAI's log-probabilities.
  JsonText(float value);
  JsonText(double value);
  JsonText(const Members& members);
  template <class T>
  JsonText(const std::vector<T>& elements) : text_("[") {
    for (const T& element : elements) {
      text_.append(text_.size() > 1 ? "," : "").append(JsonText(element).str());
    }
    text_ += ']';
  }

  const std::string& str() const { return text_; }

 private:
  std::string text_;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace treadle::server
