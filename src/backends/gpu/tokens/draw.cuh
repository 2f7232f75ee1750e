#pragma once

// Where a running sum of weights passes a limit.

#include "backends/gpu/device/warp_scan.cuh"
#include "backends/gpu/tokens/args.h"

namespace treadle::gpu::tokens {

struct Reached {
  int64_t index;
  double before;  // the sum of the weights before it
  double through;
};

struct BlockSums {
  double before;  // of the threads before this one
  double total;
};

// Another barrier must follow before the next call.
__device__ inline BlockSums block_sums(double value) {
  constexpr int warps = block_threads / warp_size;
  Pack<double, warps>& of_warps = shared<Pack<double, warps>>();
  const double through = warp_scan(value, Sum{});
  const double before = shuffle(through, max(lane_index() - 1, 0));
  if (lane_index() == warp_size - 1) of_warps[warp_index()] = through;
  __syncthreads();
  BlockSums sums{lane_index() > 0 ? before : 0, 0};
#pragma unroll
  for (int warp = 0; warp < warps; ++warp) {
    if (warp == warp_index()) sums.before += sums.total;
    sums.total += of_warps[warp];
  }
  return sums;
}

// The last of `count` weights that is above zero and has at most `limit` before it, or else the
// first. The whole block calls it, and gets the same answer.
template <class Weight>
__device__ Reached last_within(int64_t count, double limit, Weight weight_at) {
  constexpr int stretch = 8;
  Reached last{0, 0, 0};
  double passed = 0;
  for (int64_t start = 0; start < count && passed <= limit; start += block_threads * stretch) {
    if (start > 0) __syncthreads();
    const int64_t first = start + threadIdx.x * stretch;
    float weights[stretch];
    double own = 0;
#pragma unroll
    for (int i = 0; i < stretch; ++i) {
      const float weight = weight_at(min(first + i, count - 1));
      weights[i] = first + i < count ? weight : 0;
      own += weights[i];
    }
    const BlockSums sums = block_sums(own);
    double before = passed + sums.before;
#pragma unroll
    for (int i = 0; i < stretch; ++i) {
      if (weights[i] > 0 && before <= limit) last = {first + i, before, before + weights[i]};
      before += weights[i];
    }
    passed += sums.total;
  }
  // Index 0 is the first thread's, which wins ties.
  struct Later {
    __device__ Reached operator()(Reached left, Reached right) const {
      return right.index > left.index ? right : left;
    }
  };
  return block_reduce(last, Later{});
}

}  // namespace treadle::gpu::tokens
