#pragma once

// From generated source to a loaded kernel, through the cache on disk.

#include <string>

#include "core/gpu/queue.h"

namespace treadle::gpu::programs {

enum class Policy : uint8_t { automatic, always, never };

// What TREADLE_GPU_JIT asks for.
Policy chosen_policy();

// The source may include the embedded headers. Null if there is no compiler. It may take seconds,
// so hold no Queue.
Kernel build_kernel(Device device, const std::string& source, const char* name, int args_bytes);

}  // namespace treadle::gpu::programs
