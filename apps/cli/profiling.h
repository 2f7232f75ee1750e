#pragma once

#include <functional>
#include <string>

#include "arguments.h"

namespace treadle::cli {

// Runs `command`, which must not throw, then prints the profile's table and writes its trace. It
// does so too if the command fails, or is interrupted.
ExitStatus run_profiled(const std::string& trace_path, const std::function<ExitStatus()>& command);

}  // namespace treadle::cli
