// The kernels before and after a field's generated one.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/fields/args.h"

namespace treadle::gpu::fields {
namespace {

__global__ void __launch_bounds__(256) halve_weights(const HalveWeights args) {
  const int64_t squares = args.width * args.encoded_width;  // where those start
  const int64_t last = args.count - args.padded_outputs * args.width;
  for (int64_t i = first_item(); i < args.count; i += item_step()) {
    const bool in_first = i < squares;
    const int64_t first = in_first    ? 0
                          : i >= last ? last
                                      : i - (i - squares) % (args.width * args.width);
    const int64_t columns = in_first ? args.encoded_width : args.width;
    const int64_t rows = !in_first && i >= last ? args.padded_outputs : args.width;
    const int64_t place = i - first;
    const uint16_t bits = float_to_half_bits(args.parameters[i]);
    args.weights[i] = bits;
    args.weights[args.count + first + place % columns * rows + place / columns] = bits;
  }
}

__global__ void __launch_bounds__(256) merge_sums(const MergeSums args) {
  for (int64_t i = first_item(); i <= args.weight_count; i += item_step()) {
    float* target = i < args.weight_count ? args.gradients + i : args.loss;
    if (target == nullptr) continue;
    float total = 0;
#pragma unroll 8
    for (int64_t block = 0; block < args.blocks; ++block) {
      total += args.sums[block * args.stride + i];
    }
    *target = total;
  }
}

// If any term wasn't finite, all the gradients are NaN.
__global__ void __launch_bounds__(256) from_fixed_point(const FromFixedPoint args) {
  const uint32_t largest = *args.largest;
  const double unit = largest < infinity_bits
                          ? ldexp(1.0, -fixed_point_shift(largest, args.samples))
                          : __uint_as_float(0x7FC00000);
  for (int64_t i = first_item(); i < args.count; i += item_step()) {
    const auto total = static_cast<int64_t>(args.sums[i]);
    args.gradients[i] = static_cast<float>(static_cast<double>(total) * unit);
  }
}

const Registered halves(halve_weights);
const Registered merges(merge_sums);
const Registered floats(from_fixed_point);

}  // namespace
}  // namespace treadle::gpu::fields
