#pragma once

// What hipcc and hipRTC give kernels. See device.cuh.

#ifndef __HIPCC_RTC__
#include <hip/hip_runtime.h>
#endif

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx942__)
#define TREADLE_TILES_MFMA
#endif

namespace treadle::gpu {

#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__) || __AMDGCN_WAVEFRONT_SIZE == 32
inline constexpr int warp_size = 32;
#else
inline constexpr int warp_size = 64;
#endif

__device__ inline uint32_t shuffle_word(uint32_t word, int lane) {
  return __shfl(word, lane, warp_size);
}
__device__ inline uint32_t shuffle_word_xor(uint32_t word, int mask) {
  return __shfl_xor(word, mask, warp_size);
}
__device__ inline uint64_t ballot(bool vote) {
  return __ballot(vote);
}
// A wave runs in step, so only its memory accesses need ordering.
__device__ inline void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

__device__ inline float half_bits_to_float(uint16_t bits) {
  return __builtin_bit_cast(_Float16, bits);
}
__device__ inline uint16_t float_to_half_bits(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

template <class T, int Tag = 0>
__device__ T& shared() {
  __shared__ T value;
  return value;
}
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<T*>(dynamic_shared_memory);
}

#ifdef TREADLE_TILES_MFMA
// CDNA's v_mfma_f32_16x16x16, of two words from each side.
template <bool IsBfloat16>
__device__ void mfma_16x16x16(float* d, const uint32_t* a, const uint32_t* b) {
  using Floats = float __attribute__((ext_vector_type(4)));
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  using Shorts [[maybe_unused]] = short __attribute__((ext_vector_type(4)));
  const uint64_t left = a[0] | uint64_t{a[1]} << 32;
  const uint64_t right = b[0] | uint64_t{b[1]} << 32;
  Floats sums{d[0], d[1], d[2], d[3]};
  if constexpr (IsBfloat16) {
#ifdef __gfx908__
    __builtin_trap();
#else
    sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
        __builtin_bit_cast(Shorts, left), __builtin_bit_cast(Shorts, right), sums, 0, 0, 0);
#endif
  } else {
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Halves, left),
                                                 __builtin_bit_cast(Halves, right), sums, 0, 0, 0);
  }
  for (int i = 0; i < 4; ++i) d[i] = sums[i];
}
#endif

#ifndef __HIPCC_RTC__
template <class Args>
const void* entry_point(void (*kernel)(Args)) {
  return reinterpret_cast<const void*>(kernel);
}
#endif

}  // namespace treadle::gpu
