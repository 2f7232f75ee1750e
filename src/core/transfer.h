#pragma once

// Plain bytes on any device.

#include <cstddef>
#include <cstdint>

#include "treadle/tensor.h"

namespace treadle {

template <class Byte>
struct Place {
  Byte* address = nullptr;
  Device device;
};

// The ranges don't overlap. On a GPU it is queued, but the host's memory has been read or written
// when this returns.
void copy_memory(Place<std::byte> to, Place<const std::byte> from, int64_t bytes);
void zero_memory(Place<std::byte> place, int64_t bytes);

}  // namespace treadle
