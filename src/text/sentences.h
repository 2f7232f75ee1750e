#pragma once

#include <string_view>
#include <vector>

namespace treadle {

// The sentences of a UTF-8 text, as trimmed views into it; none if it is blank. Only white space is
// left out. In doubt, as after an abbreviation or an initial, it doesn't split.
std::vector<std::string_view> split_sentences(std::string_view text);

}  // namespace treadle
