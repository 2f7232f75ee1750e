#pragma once

#include <functional>
#include <string_view>

#pragma GCC visibility push(default)
namespace treadle {

enum class LogLevel { info, warning };

using LogHandler = std::function<void(LogLevel level, std::string_view message)>;

// The library never prints. Notes and warnings go to this handler, on the thread that made the
// call they concern, and are dropped while there is none. Returns the previous handler.
LogHandler set_log_handler(LogHandler handler);

}  // namespace treadle
#pragma GCC visibility pop
