#pragma once

// A stage of a tokenizer may lengthen a text, and a chain of them could do so without bound.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace treadle::tokenizers {

// Published stages make a text at most 13 times as long, by spelling out U+FDFA.
inline constexpr size_t max_growth = 32;
inline constexpr size_t spare_growth_bytes = 256;

[[noreturn]] void fail_on_growth(size_t given);

// Throws a FormatError if stages have made too many bytes of so many. What passes also keeps every
// offset within 32 bits.
inline void check_growth(size_t made, size_t given) {
  if (made > std::min<size_t>(max_growth * given + spare_growth_bytes, INT32_MAX)) {
    fail_on_growth(given);
  }
}

}  // namespace treadle::tokenizers
