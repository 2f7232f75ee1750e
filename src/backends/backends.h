#pragma once

#include "core/backend.h"

namespace treadle {

// Throws UnsupportedError for a device that this build can't run.
const Backend& backend_for(Device device);

}  // namespace treadle
