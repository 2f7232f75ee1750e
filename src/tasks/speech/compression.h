#pragma once

#include <string_view>

namespace treadle {

// How many times smaller zlib makes it. Text that repeats itself has a high ratio.
float compression_ratio(std::string_view text);

}  // namespace treadle
