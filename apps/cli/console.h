#pragma once

#include <string>
#include <string_view>

#include "treadle/log.h"

// Results on stdout; messages and a status line on stderr. For the main thread only.
namespace treadle::cli {

// Thrown by `print` once nobody reads stdout any more.
struct OutputClosed {};

// Call it before anything is printed. `quiet` drops all messages but errors.
void set_up_console(bool quiet);

// Writes at once. A failure, such as a full disk, is a FileError.
void print(std::string_view text);

void report(LogLevel level, std::string_view message);
void report_error(std::string_view message);

// The status line is shown only on a terminal, and makes way for other output. An empty text
// removes it.
bool has_status_line();
void set_status_line(std::string text);

// Removes the status line. Safe in a signal handler.
void abandon_console();

}  // namespace treadle::cli
