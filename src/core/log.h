#pragma once

#include <fmt/core.h>

#include <utility>

#include "treadle/log.h"

namespace treadle {

// Passes a message to the user's handler, which may throw. Call it on the caller's thread, with no
// lock held.
void log_message(LogLevel level, std::string_view message);

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void inform(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace treadle
