#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/products/products.h"
#include "core/arithmetic.h"
#include "core/packed_weight.h"

namespace treadle::cpu {

inline constexpr int64_t mixed_inputs = 64;

// Where weight `index` of a word starts, for weights of `bits` bits.
constexpr int bit_in_word(int bits, int index) {
  return bits == 4 ? index % 4 * 8 + index / 4 * 4 : index * bits;
}

// Where things are in a PackedWeight's bytes: the panels of products.h, those of a gated weight
// alternating between the gate and the other matrix.
//
// For integers two rows of floats follow, and weight[output][i] = means[i] + spreads[i] × H(the
// output's quantized values)[i]. H multiplies each whole run of 64 inputs by Sylvester's Hadamard
// matrix over 8, which is its own inverse; a shorter last run stays as it is.
//
// Trained networks have inputs that are always huge, and whose weights are small or nearly the same
// for every output. Taking the mean out, and moving the spread over to the activations, keeps those
// inputs from magnifying the rounding errors. H shares what outliers remain among their neighbours,
// in weights and activations alike, so that they don't set a block's scale.
struct PackedLayout {
  explicit PackedLayout(const PackedView& weight)
      : type(weight.type),
        format(format_of(type)),
        depth(weight.inputs),
        panel_count(divide_up(weight.outputs, panel_width) * (weight.gated ? 2 : 1)),
        panel_bytes(depth * panel_width * (type == WeightType::float32 ? 4 : 2)),
        data(weight.data) {
    if (!quantized()) return;
    depth = round_up(depth, format->step_inputs);
    blocks = divide_up(depth, format->block_inputs);
    panel_bytes = (blocks + depth / format->step_inputs * format->step_lines) * line_bytes;
  }

  bool quantized() const { return format != nullptr; }
  int64_t bytes() const { return panel_count * panel_bytes + (quantized() ? 2 * depth * 4 : 0); }
  std::byte* panel(int64_t index) const { return data + index * panel_bytes; }
  float* means() const { return reinterpret_cast<float*>(panel(panel_count)); }
  float* spreads() const { return means() + depth; }
  int64_t block_bytes() const {
    return (1 + format->block_inputs / format->step_inputs * format->step_lines) * line_bytes;
  }

  WeightType type;
  const IntegerFormat* format;  // null for floating-point weights
  int64_t depth;
  int64_t blocks = 0;
  int64_t panel_count;
  int64_t panel_bytes;
  std::byte* data;

 private:
  static const IntegerFormat* format_of(WeightType type) {
    if (type == WeightType::int16) return &int16_format;
    if (type == WeightType::int8) return &int8_format;
    return type == WeightType::int4 ? &int4_format : nullptr;
  }
};

}  // namespace treadle::cpu
