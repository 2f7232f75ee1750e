#pragma once

#include <span>

#include "tasks/stop_strings.h"
#include "treadle/result.h"

namespace treadle {

// The result for a text that was translated in parts, up to the first stop string. Its n-th
// hypothesis joins the n-th of each part, or the last of a part that has fewer.
Result joined(std::span<const Result> parts, const StopStrings& stop);

}  // namespace treadle
