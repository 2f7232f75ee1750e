#pragma once

#include "backends/gpu/device/device.cuh"

namespace treadle::gpu {

// A kernel's own struct, where the launch put it, for arrays in it that are indexed by a variable.
// hipcc may otherwise copy the whole struct to each thread's stack. Call it in the kernel itself.
template <class Args>
__device__ __attribute__((always_inline)) inline const Args& in_place(
    [[maybe_unused]] const Args& args) {
#ifdef __AMDGCN__
  return *(const Args*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return args;  // NOLINT(bugprone-return-const-ref-from-parameter)
#endif
}

}  // namespace treadle::gpu
