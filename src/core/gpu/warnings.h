#pragma once

// A log handler must not run while its thread holds a device: Python's waits for the GIL, whose
// holder may be waiting for that device.

#include <string>

#include "core/function_ref.h"

namespace treadle::gpu {

// Now, or else when the thread's outermost `hold_warnings` returns.
void warn_when_free(std::string message);
void hold_warnings(FunctionRef<void()> work);

}  // namespace treadle::gpu
