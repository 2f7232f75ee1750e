#pragma once

// What nvcc and NVRTC give kernels. See device.cuh.

namespace treadle::gpu {

inline constexpr int warp_size = 32;

__device__ inline uint32_t shuffle_word(uint32_t word, int lane) {
  return __shfl_sync(0xFFFFFFFFU, word, lane);
}
__device__ inline uint32_t shuffle_word_xor(uint32_t word, int mask) {
  return __shfl_xor_sync(0xFFFFFFFFU, word, mask);
}
__device__ inline uint64_t ballot(bool vote) {
  return __ballot_sync(0xFFFFFFFFU, vote);
}
__device__ inline void sync_warp() {
  __syncwarp();
}

__device__ inline float half_bits_to_float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
__device__ inline uint16_t float_to_half_bits(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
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

// PTX's mma.m16n8k16, with float32 sums.
template <bool IsBfloat16>
__device__ void mma_m16n8k16(float* d, const uint32_t* a, uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
#define TREADLE_MMA(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (IsBfloat16) {
    TREADLE_MMA("bf16");
  } else {
    TREADLE_MMA("f16");
  }
#undef TREADLE_MMA
#else
  // Turing has half the depth, and no bfloat16.
  if constexpr (IsBfloat16) __trap();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, "
        "%1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

#ifndef __CUDACC_RTC__
template <class Args>
const void* entry_point(void (*kernel)(Args)) {
  return reinterpret_cast<const void*>(kernel);
}
#endif

}  // namespace treadle::gpu

#define TREADLE_TILES_MMA
