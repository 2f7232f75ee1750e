#include "backends/backends.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/isa.h"
#include "backends/gpu/gpu_backend.h"

namespace treadle {

const Backend& backend_for(Device device) {
  if (!device.is_cpu()) return gpu::per_device<gpu::GpuBackend>(device);
  // Never destroyed: other threads may still be running when the process exits.
  static const Backend* const backend = [] {
    cpu::active_isa();  // settles the instruction set before any kernel runs
    return new cpu::CpuBackend;
  }();
  return *backend;
}

}  // namespace treadle
