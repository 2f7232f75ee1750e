#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace treadle::cli {

// The one of `names`, which are commands or long flags, that was most likely meant by `typed`.
std::optional<std::string> likely_meant(std::string_view typed, std::span<const std::string> names);

}  // namespace treadle::cli
