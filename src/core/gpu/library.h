#pragma once

// Finding and loading a GPU backend.

#include "core/gpu/driver.h"
#include "treadle/tensor.h"

namespace treadle::gpu {

// Loads it once. Throws UnsupportedError, with the reason and what to do, if the device can't be
// used.
Driver& driver_of(Device device);
// 0 if the backend can't be used.
int device_count(Device::Kind kind);
// Whether the system has a GPU of this kind. It loads nothing.
bool is_present(Device::Kind kind);

}  // namespace treadle::gpu
