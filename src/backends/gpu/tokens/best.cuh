#pragma once

// The best few of the tokens in a block's registers.

#include "backends/common/order_key.h"
#include "backends/gpu/device/device.cuh"
#include "backends/gpu/tokens/args.h"

namespace treadle::gpu::tokens {

// Larger for a larger logit, and then for a lower token. 0 for one that is never chosen.
__device__ inline uint64_t merit_of(float logit, int32_t token) {
  return logit > -INFINITY ? key_of(logit) << 32 | ~static_cast<uint32_t>(token) : 0;
}

// -1 for a merit of 0.
__device__ inline int32_t token_of(uint64_t merit) {
  return static_cast<int32_t>(~static_cast<uint32_t>(merit));
}

struct Contest {
  uint64_t leaders[block_threads];
  uint64_t finalists[most_kept * per_thread];
  uint64_t best[most_kept];
  uint64_t threshold;
  int finalist_count;
};

__device__ inline int rank_among(uint64_t merit, const uint64_t* merits, int count) {
  int rank = 0;
#pragma unroll 4
  for (int index = 0; index < count; ++index) rank += merits[index] > merit ? 1 : 0;
  return rank;
}

// The `wanted` largest merits of the block in order, with zeros if there are fewer. They lie in
// shared memory until the next call.
//
// The threads form at least twice as many groups, and each has a leader. Whatever is below the
// `wanted`th leader can't be among the best. That usually leaves few finalists to rank, and never
// more than those leaders' groups hold.
__device__ inline const uint64_t* find_best(const uint64_t (&merits)[per_thread], int wanted) {
  static_assert(2 * most_kept <= block_threads);
  Contest& contest = shared<Contest>();
  const int thread = static_cast<int>(threadIdx.x);
  int lanes = 32;
  while (2 * wanted * lanes > block_threads) lanes /= 2;
  const int groups = block_threads / lanes;

  uint64_t leader = 0;
#pragma unroll
  for (int i = 0; i < per_thread; ++i) leader = max(leader, merits[i]);
  for (int mask = lanes / 2; mask > 0; mask /= 2) leader = max(leader, shuffle_xor(leader, mask));
  if (thread % lanes == 0) contest.leaders[thread / lanes] = leader;
  if (thread == 0) {
    contest.threshold = 1;
    contest.finalist_count = 0;
  }
  __syncthreads();

  if (thread < wanted) contest.best[thread] = 0;
  if (thread < groups) {
    const uint64_t merit = contest.leaders[thread];
    if (merit != 0 && rank_among(merit, contest.leaders, groups) == wanted - 1)
      contest.threshold = merit;
  }
  __syncthreads();

  const uint64_t threshold = contest.threshold;
#pragma unroll
  for (int i = 0; i < per_thread; ++i) {
    if (merits[i] >= threshold)
      contest.finalists[atomicAdd(&contest.finalist_count, 1)] = merits[i];
  }
  __syncthreads();

  const int count = contest.finalist_count;
  for (int index = thread; index < count; index += block_threads) {
    const uint64_t merit = contest.finalists[index];
    const int rank = rank_among(merit, contest.finalists, count);
    if (rank < wanted) contest.best[rank] = merit;
  }
  __syncthreads();
  return contest.best;
}

}  // namespace treadle::gpu::tokens
