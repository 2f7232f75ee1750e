#pragma once

#include "backends/gpu/device/device.cuh"

namespace treadle::gpu {

// The values of the lanes up to this one, as `combine(earlier, later)` joins them.
template <class T, class Combine>
__device__ T warp_scan(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T earlier = shuffle(value, max(lane_index() - distance, 0));
    if (lane_index() >= distance) value = combine(earlier, value);
  }
  return value;
}

}  // namespace treadle::gpu
