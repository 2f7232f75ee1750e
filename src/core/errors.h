#pragma once

#include <fmt/core.h>

#include <utility>

#include "treadle/error.h"

namespace treadle {

// fail<FormatError>("{}: no tensor \"{}\"", file, name);
template <class ErrorType, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw ErrorType(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace treadle
