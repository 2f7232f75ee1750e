#pragma once

#include <string_view>

// For programs: the library itself never prints.
namespace treadle::platform {

enum class Stream { input = 0, output = 1, errors = 2 };

bool is_terminal(Stream stream);

// The terminal's width in characters, or 80 if it doesn't say.
int terminal_columns(Stream stream);

// Returns 0 or an errno value. Unbuffered, and safe in a signal handler.
int write_all(Stream stream, std::string_view bytes);

}  // namespace treadle::platform
