#pragma once

// One spelling for CUDA's runtime and HIP's. This folder holds no device code, and the host's
// compiler builds it.

#include <string>

#include "core/gpu/driver.h"
#include "treadle/error.h"

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define TREADLE_HIP
#define TREADLE_VENDOR(name) hip##name
#define TREADLE_VENDOR_PREFIX "hip"
#else
#include <cuda_runtime.h>
#define TREADLE_VENDOR(name) cuda##name
#define TREADLE_VENDOR_PREFIX "cuda"
#endif

// TREADLE_CALL(Malloc, ...) calls cudaMalloc or hipMalloc, and throws if that fails.
#define TREADLE_CALL(name, ...) \
  check(TREADLE_VENDOR(name)(__VA_ARGS__), TREADLE_VENDOR_PREFIX #name)
// The same, but returns whether it succeeded.
#define TREADLE_TRY(name, ...) succeeded(TREADLE_VENDOR(name)(__VA_ARGS__))

namespace treadle::gpu {

using Status = TREADLE_VENDOR(Error_t);
using VendorStream = TREADLE_VENDOR(Stream_t);
using VendorEvent = TREADLE_VENDOR(Event_t);

inline VendorStream vendors(StreamHandle stream) {
  return reinterpret_cast<VendorStream>(stream);
}
inline VendorEvent vendors(EventHandle event) {
  return reinterpret_cast<VendorEvent>(event);
}

// The runtime remembers a failure until it is asked for it, and another library in the process
// would take ours for its own.
inline bool succeeded(Status status) noexcept {
  if (status == TREADLE_VENDOR(Success)) return true;
  static_cast<void>(TREADLE_VENDOR(GetLastError)());
  return false;
}

inline std::string reason_for(Status status) {
  return TREADLE_VENDOR(GetErrorString)(status);
}

inline void check(Status status, const char* call) {
  if (succeeded(status)) return;
  const std::string message = std::string(call) + " failed: " + reason_for(status);
  if (status == TREADLE_VENDOR(ErrorMemoryAllocation)) throw OutOfMemoryError(message);
  throw Error(message);
}

inline int selected_device() {
  int device = 0;
  TREADLE_CALL(GetDevice, &device);
  return device;
}

}  // namespace treadle::gpu
