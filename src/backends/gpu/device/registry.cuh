#pragma once

#include "backends/gpu/device/device.cuh"

namespace treadle::gpu {

void register_kernel(const char* name, int variant, int args_bytes, const void* entry);

// Makes a kernel known to `Queue::launch`, by the name in its struct:
//
//   const Registered norm(norm_kernel);
//   const Registered halves(store_kernel<Half>, static_cast<int>(DType::float16));
struct Registered {
  template <class Args>
  explicit Registered(void (*kernel)(Args), int variant = 0) {
    register_kernel(Args::kernel, variant, sizeof(Args), entry_point(kernel));
  }
};

}  // namespace treadle::gpu
