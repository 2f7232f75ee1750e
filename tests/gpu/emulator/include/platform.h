#pragma once

// What the emulator gives kernels: the counterpart of device/cuda.cuh, and of what nvcc builds in.
// It includes only C's headers, since generated sources are compiled without C++'s.

#include <math.h>
#include <string.h>

#include "kernel_calls.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#ifdef __clang_analyzer__  // Clang's attribute takes no template's constant
#define __launch_bounds__(...)
#else
// Leaves a no-op before the function for each 32 threads, which a launch counts.
#define __launch_bounds__(threads, ...) \
  __attribute__((patchable_function_entry((threads) / 32, (threads) / 32)))
#endif

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

inline void __syncthreads(int line = __builtin_LINE()) {
  emulator::block_barrier(line);
}
inline void __threadfence() {
  asm volatile("" ::: "memory");
}
inline void __trap() {
  emulator::trap();
}

#define TREADLE_BIT_CAST(name, To, From)  \
  inline To name(From value) {            \
    return __builtin_bit_cast(To, value); \
  }
TREADLE_BIT_CAST(__float_as_uint, unsigned, float)
TREADLE_BIT_CAST(__uint_as_float, float, unsigned)
TREADLE_BIT_CAST(__int_as_float, float, int)
#undef TREADLE_BIT_CAST

inline float __fdividef(float left, float right) {
  return left / right;
}
inline double rsqrt(double value) {
  return 1 / sqrt(value);
}
template <class T>
T min(T left, T right) {
  return right < left || left != left ? right : left;  // NOLINT(misc-redundant-expression)
}
template <class T>
T max(T left, T right) {
  return right > left || left != left ? right : left;  // NOLINT(misc-redundant-expression)
}

// One thread runs at a time.
#define TREADLE_ATOMIC(name, result)        \
  template <class T>                        \
  T name(T* address, decltype(T{}) value) { \
    const T old = *address;                 \
    *address = (result);                    \
    return old;                             \
  }
TREADLE_ATOMIC(atomicAdd, old + value)
TREADLE_ATOMIC(atomicMax, max(old, value))
#undef TREADLE_ATOMIC

#if defined(TREADLE_EMULATE_32)
#define TREADLE_TILES_MMA
#elif defined(TREADLE_EMULATE_64)
#define TREADLE_TILES_MFMA
#endif

namespace treadle::gpu {

#ifdef TREADLE_EMULATE_64
inline constexpr int warp_size = 64;
#else
inline constexpr int warp_size = 32;
#endif

using emulator::ballot;
using emulator::float_to_half_bits;
using emulator::half_bits_to_float;
using emulator::shuffle_word;
using emulator::shuffle_word_xor;
using emulator::sync_warp;

template <class T, int Tag = 0>
T& shared() {
  static_assert(__is_trivially_constructible(T), "shared memory can't be initialized");
  static emulator::SharedVariable variable{sizeof(T), alignof(T)};
  return *static_cast<T*>(emulator::shared_memory(variable));
}
template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared_memory());
}

// For a kernel that has cp.async elsewhere.
inline void start_deferred_copy(void* to, const void* from) {
  auto& chunk = *static_cast<emulator::Chunk*>(to);
  chunk = *static_cast<const emulator::Chunk*>(from);  // for the sanitizers to check
  emulator::defer_store(chunk, chunk);
}
inline void finish_deferred_copies() {
  emulator::finish_copies();
}

#ifdef TREADLE_TILES_MMA
template <bool IsBfloat16>
void mma_m16n8k16(float* d, const unsigned* a, unsigned b0, unsigned b1) {
  const unsigned b[] = {b0, b1};
  emulator::multiply_fragments({d, a, b, IsBfloat16});
}
#endif

#ifdef TREADLE_TILES_MFMA
template <bool IsBfloat16>
void mfma_16x16x16(float* d, const unsigned* a, const unsigned* b) {
  emulator::multiply_fragments({d, a, b, IsBfloat16});
}
#endif

template <class Args>
const void* entry_point(void (*kernel)(Args), const char* name = Args::kernel) {
  const auto call = [](void (*function)(), const void* args) {
    reinterpret_cast<void (*)(Args)>(function)(*static_cast<const Args*>(args));
  };
  return emulator::add_kernel(name, reinterpret_cast<void (*)()>(kernel), call, sizeof(Args));
}

}  // namespace treadle::gpu
