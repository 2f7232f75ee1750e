#pragma once

// What this folder's writers share.

#include <string>
#include <string_view>

namespace treadle::platform {

// Returns 0 or an errno value. Safe in a signal handler.
int write_all(int descriptor, std::string_view bytes);

// A hidden name that no other writer picks.
inline constexpr std::string_view temporary_prefix = ".treadle-";
std::string temporary_name();

}  // namespace treadle::platform
