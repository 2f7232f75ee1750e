#pragma once

// Finding, loading and launching kernels on the selected device.

#include <string>

#include "backends/gpu/driver/vendor.cuh"

namespace treadle::gpu {

// See the members of Driver that have these names.
namespace kernels {

DeviceFacts facts(int device);
// Throws UnsupportedError if the library has no code that the device can run.
void require_code_for(const DeviceFacts& facts);

Kernel find(const char* name, int variant, int args_bytes);
Kernel load(const std::string& binary, const char* name);
void launch(VendorStream stream, const KernelLaunch& launch);
bool update(TREADLE_VENDOR(GraphExec_t) graph, TREADLE_VENDOR(GraphNode_t) node,
            const KernelLaunch& launch);

}  // namespace kernels
}  // namespace treadle::gpu
