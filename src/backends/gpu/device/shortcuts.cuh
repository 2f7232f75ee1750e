#pragma once

// What some GPUs do in one instruction, and the others in a plain way.

#include "backends/gpu/device/device.cuh"

namespace treadle::gpu {

// Within two units in the last place, but a subnormal result may be zero.
__device__ inline float fast_exp2(float power) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
#else
  return exp2f(power);
#endif
}

// The value, from where the compiler can't see. So what follows from it isn't moved out of a loop
// and held in registers all the way through.
__device__ inline int unhoisted(int value) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(value));
#elif defined(__AMDGCN__)
  asm volatile("" : "+v"(value));
#endif
  return value;
}

inline constexpr float log2_e = 1.44269504F;
inline constexpr float infinity = __builtin_huge_valf();
inline constexpr float lowest_float = -0x1.FFFFFEp127F;

// With no branch, unlike HIP's tanhf. Near 0 it is a Taylor series, so that small results keep
// their precision. NaN stays.
__device__ inline float fast_tanh(float x) {
  const float square = x * x;
  const float series =
      fmaf(fmaf(fmaf(62.0F / 2835, square, -17.0F / 315), square, 2.0F / 15), square, -1.0F / 3);
  const float small = fast_exp2(fabsf(x) * (-2 * log2_e));
#ifdef __CUDA_ARCH__
  const float ratio = __fdividef(1 - small, 1 + small);
#elif defined(__AMDGCN__)
  const float ratio = (1 - small) * __builtin_amdgcn_rcpf(1 + small);
#else
  const float ratio = (1 - small) / (1 + small);
#endif
  return square > 0.09F ? copysignf(ratio, x) : fmaf(series * square, x, x);
}

inline constexpr int copy_bytes = 16;

// Starts copying `copy_bytes`, aligned, from the device's memory to shared memory. Other threads
// see them after this one's `finish_copies` and then a barrier.
__device__ inline void start_copy(void* to, const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))),
                 "l"(__cvta_generic_to_global(from))
               : "memory");
#elif defined(TREADLE_GPU_PLATFORM)
  start_deferred_copy(to, from);
#else
  memcpy(__builtin_assume_aligned(to, copy_bytes), __builtin_assume_aligned(from, copy_bytes),
         copy_bytes);
#endif
}

__device__ inline void finish_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#elif defined(TREADLE_GPU_PLATFORM)
  finish_deferred_copies();
#endif
}

}  // namespace treadle::gpu
