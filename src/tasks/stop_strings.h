#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/tokenizer.h"

namespace treadle {

// The strings before which an output ends.
class StopStrings {
 public:
  static constexpr size_t max_count = 64;
  static constexpr size_t max_bytes = 1024;

  // Throws an ArgumentError for an empty string, or beyond the limits.
  explicit StopStrings(std::vector<std::string> strings);

  // For Request::stops; empty if there are no strings. The output continues `context`.
  std::function<bool(std::span<const int32_t>)> matcher(const Tokenizer& tokenizer,
                                                        std::span<const int32_t> context) const;

  // Where the first of them starts in `text`, or npos.
  size_t find_in(std::string_view text) const;
  // How much of `text` comes before any of them, however it goes on.
  size_t safe_length(std::string_view text) const;

 private:
  std::vector<std::string> strings_;
  size_t longest_ = 0;
};

}  // namespace treadle
