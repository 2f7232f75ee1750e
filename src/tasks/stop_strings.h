#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/runtime.h"

namespace treadle {

// The strings before which an output ends.
class StopStrings {
 public:
  static constexpr size_t max_count = 64;
  static constexpr size_t max_bytes = 1024;

  // Throws an ArgumentError for an empty string, or beyond the limits.
  explicit StopStrings(std::vector<std::string> strings);

  // Makes a request, whose output continues `context`, end at any of them. One that is a special
  // token has no text to find, so it becomes an end token.
  void apply_to(Request& request, const Runtime& runtime, std::span<const int32_t> context) const;

  // Where the first of them starts in `text`, or npos.
  size_t find_in(std::string_view text) const;
  // How much of `text` comes before any of them, however it goes on.
  size_t safe_length(std::string_view text) const;

 private:
  std::vector<std::string> strings_;
  size_t longest_ = 0;
};

}  // namespace treadle
