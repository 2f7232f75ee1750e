#pragma once

// The one header through which kernels see CUDA or HIP. Beyond it they use only what both spell
// alike: threadIdx, blockIdx, blockDim, gridDim, __syncthreads, __threadfence, __launch_bounds__,
// atomics, bit casts such as __float_as_uint, and C's maths.
//
// - `warp_size` is 32 or 64, and the host learns it from DeviceFacts. Blocks are one-dimensional,
//   and whole warps. Every lane of a warp takes part in a shuffle, a ballot or a tile's product.
// - Shared memory is `shared<T>()`, one for each type and tag, or `dynamic_shared<T>()`.

#include <cstdint>

#if defined(__HIPCC__) || defined(__HIPCC_RTC__)
#include "backends/gpu/device/hip.cuh"
#elif defined(__CUDACC__)
#include "backends/gpu/device/cuda.cuh"
#else
#include TREADLE_GPU_PLATFORM  // the tests' own
#endif

namespace treadle::gpu {

struct Half {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

__device__ inline float to_float(float value) {
  return value;
}
__device__ inline float to_float(Half value) {
  return half_bits_to_float(value.bits);
}
__device__ inline float to_float(Bfloat16 value) {
  return __uint_as_float(uint32_t{value.bits} << 16);
}

// Rounds to the nearest, ties to even, and overflows to infinity.
template <class T>
__device__ T from_float(float value);
template <>
__device__ inline float from_float(float value) {
  return value;
}
template <>
__device__ inline Half from_float(float value) {
  return {float_to_half_bits(value)};
}
template <>
__device__ inline Bfloat16 from_float(float value) {
  const uint32_t bits = __float_as_uint(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return {0x7FC0};
  return {static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1)) >> 16)};
}

// Elements that one instruction loads or stores, at an address that is a multiple of their size.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T items[Count];

  __device__ T& operator[](int index) { return items[index]; }
  __device__ const T& operator[](int index) const { return items[index]; }
};

template <int Count, class T>
__device__ Pack<T, Count> load_pack(const T* address) {
  return *reinterpret_cast<const Pack<T, Count>*>(address);
}
template <int Count, class T>
__device__ void store_pack(T* address, const Pack<T, Count>& pack) {
  *reinterpret_cast<Pack<T, Count>*>(address) = pack;
}

__device__ inline int lane_index() {
  return static_cast<int>(threadIdx.x) % warp_size;
}
__device__ inline int warp_index() {
  return static_cast<int>(threadIdx.x) / warp_size;
}
// For a loop over the whole grid: from `first_item()` in steps of `item_step()`.
__device__ inline int64_t first_item() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline int64_t item_step() {
  return int64_t{gridDim.x} * blockDim.x;
}

template <class T, class Exchange>
__device__ T by_words(T value, Exchange exchange) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = exchange(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The `value` of that lane, or of the lane whose index differs in the bits of `mask`.
template <class T>
__device__ T shuffle(T value, int lane) {
  return by_words(value, [lane](uint32_t word) { return shuffle_word(word, lane); });
}
template <class T>
__device__ T shuffle_xor(T value, int mask) {
  return by_words(value, [mask](uint32_t word) { return shuffle_word_xor(word, mask); });
}

// Every lane gets the result for its run of `Lanes`, the same in each if `combine` commutes.
template <int Lanes = warp_size, class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

// Every thread of the block takes part, and gets the result. T is trivial to construct.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  struct Partials {
    T of_warp[1024 / warp_size];
  };
  T* partials = shared<Partials>().of_warp;
  value = warp_reduce(value, combine);
  if (lane_index() == 0) partials[warp_index()] = value;
  __syncthreads();
  value = partials[0];
  for (int warp = 1; warp < static_cast<int>(blockDim.x) / warp_size; ++warp)
    value = combine(value, partials[warp]);
  __syncthreads();
  return value;
}

struct Sum {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return left + right;
  }
};

// Passes NaN over.
struct Largest {
  __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

}  // namespace treadle::gpu
