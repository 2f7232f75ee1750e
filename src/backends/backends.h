#pragma once

#include "core/backend.h"

namespace treadle {

// Throws UnsupportedError for a device that can't be used.
const Backend& backend_for(Device device);

}  // namespace treadle
