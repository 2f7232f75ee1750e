#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/products/products.h"
#include "core/arithmetic.h"
#include "core/packed_weight.h"

namespace treadle::cpu {

// Where things are in a PackedWeight's bytes: the panels of products.h, those of a gated weight
// alternating between the gate and the other matrix.
//
// For int8 two rows of floats follow, and weight[output][i] = means[i] + spreads[i] × the quantized
// value. Trained networks have inputs that are always huge, and whose weights are small or nearly
// the same for every output. Taking the mean out, and moving the spread over to the activations,
// keeps those inputs from magnifying the rounding errors.
struct PackedLayout {
  explicit PackedLayout(const PackedWeight& weight)
      : quantized(weight.type == WeightType::int8),
        depth(quantized ? round_up(weight.inputs, int8_group_inputs) : weight.inputs),
        blocks(divide_up(depth, int8_block_inputs)),
        panel_count(divide_up(weight.outputs, panel_width) * (weight.gated ? 2 : 1)),
        panel_bytes(quantized ? depth * panel_width + blocks * int8_header_bytes
                              : depth * panel_width * 4),
        data(weight.data.data()) {}

  int64_t bytes() const { return panel_count * panel_bytes + (quantized ? 2 * depth * 4 : 0); }
  std::byte* panel(int64_t index) const { return data + index * panel_bytes; }
  float* means() const { return reinterpret_cast<float*>(panel(panel_count)); }
  float* spreads() const { return means() + depth; }

  static constexpr int64_t block_bytes = int8_header_bytes + int8_block_inputs * panel_width;

  bool quantized;
  int64_t depth;
  int64_t blocks;
  int64_t panel_count;
  int64_t panel_bytes;
  std::byte* data;
};

}  // namespace treadle::cpu
