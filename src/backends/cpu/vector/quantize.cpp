#include "backends/cpu/vector/quantize.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/quantize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

// Smaller scales would have no finite reciprocal.
constexpr float min_scale = 1e-30F;

// `values` is [count][16], of which this handles one vector's outputs.
HWY_INLINE Floats weight_at(const float* values, int64_t input, int64_t count) {
  return input < count ? load(values + input * panel_width) : splat(0);
}

// The least bfloat16 scale that keeps each weight and each pair's sum within their limits.
Floats block_scale(const float* values, int64_t count) {
  Floats single = splat(0);
  Floats pair = splat(0);
  Floats poison = splat(0);  // becomes NaN if a weight isn't finite
  for (int64_t input = 0; input < count; input += 2) {
    const Floats even = weight_at(values, input, count);
    const Floats odd = weight_at(values, input + 1, count);
    single = hn::Max(single, hn::Max(hn::Abs(even), hn::Abs(odd)));
    pair = hn::Max(pair, hn::Abs(even + odd));
    poison = hn::MulAdd(even + odd, splat(0), poison);
  }
  // Two roundings add at most 1 to a pair's sum, and less unless both are ties: hence the margin.
  const Floats scale = hn::Max(hn::Max(single * splat(1.0F / int8_max_weight), splat(min_scale)),
                               pair * splat(1.001F / int8_max_pair_sum));
  const Ints rounded_up =
      hn::And(hn::BitCast(ints, scale) + hn::Set(ints, 0xFFFF), hn::Set(ints, -65536));
  return hn::BitCast(floats, rounded_up) + poison;
}

// `words` is the block's header and groups, as 32-bit words, at this vector's outputs.
void quantize_block(const float* values, int64_t count, int32_t* words) {
  const Floats scale = block_scale(values, count);
  const Floats inverse = splat(1) / scale;
  Ints sum = hn::Zero(ints);
  for (int64_t first = 0; first < count; first += int8_group_inputs) {
    Ints group = hn::Zero(ints);
    for (int byte = 0; byte < int8_group_inputs; ++byte) {
      const Ints weight = hn::NearestInt(weight_at(values, first + byte, count) * inverse);
      sum = sum + weight;
      group = hn::Or(group, hn::ShiftLeftSame(hn::And(weight, hn::Set(ints, 255)), 8 * byte));
    }
    hn::StoreU(group, ints, words + (1 + first / int8_group_inputs) * panel_width);
  }
  const Ints high = hn::And(hn::BitCast(ints, scale), hn::Set(ints, -65536));
  hn::StoreU(hn::Or(high, hn::And(sum, hn::Set(ints, 0xFFFF))), ints, words);
}

void quantize_weights(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel) {
  for (int64_t input = 0; input < inputs; ++input) {
    const Floats mean = splat(layout.means()[input]);
    const Floats inverse = splat(1 / layout.spreads()[input]);
    for (int64_t i = input * panel_width; i < (input + 1) * panel_width; i += lanes) {
      store((load(values + i) - mean) * inverse, values + i);
    }
  }
  for (int64_t first = 0; first < inputs; first += int8_block_inputs) {
    for (int64_t lane = 0; lane < panel_width; lane += lanes) {
      quantize_block(values + first * panel_width + lane,
                     std::min(int8_block_inputs, inputs - first),
                     reinterpret_cast<int32_t*>(panel) + lane);
    }
    panel += PackedLayout::block_bytes;
  }
}

float quantize_activations(const float* row, int64_t inputs, const PackedLayout& layout,
                           bool signed_bytes, std::byte* bytes, ActivationBlock* blocks) {
  const hn::Rebind<uint8_t, FloatTag> narrow;
  const float* means = layout.means();
  const float* spreads = layout.spreads();
  const int shift = signed_bytes ? 128 : 0;
  const auto flip = hn::Set(narrow, static_cast<uint8_t>(shift));
  Floats offset = splat(0);
  for (int64_t first = 0; first < inputs; first += int8_block_inputs) {
    const int64_t count = std::min(int8_block_inputs, inputs - first);
    float values[int8_block_inputs];
    Floats lowest = splat(0);
    Floats highest = splat(0);
    for (int64_t i = 0; i < count; i += lanes) {
      const Floats input = load(row + first + i, count - i);
      offset = hn::MulAdd(input, load(means + first + i, count - i), offset);
      const Floats value = input * load(spreads + first + i, count - i);
      lowest = hn::Min(lowest, value);
      highest = hn::Max(highest, value);
      store(value, values + i);
    }
    const float below = max_of(hn::Neg(lowest));
    const float scale = std::max(below * (1.0F / 255) + max_of(highest) * (1.0F / 255), min_scale);
    const float inverse = 1 / scale;
    const Ints zero_point = hn::NearestInt(splat(below * inverse));
    const int minus_zero_point = shift - (hn::GetLane(zero_point) & 255);
    *blocks++ = {scale, minus_zero_point & 0xFFFF};
    for (int64_t i = 0; i < count; i += lanes) {
      const Ints level = hn::NearestInt(load(values + i) * splat(inverse)) + zero_point;
      hn::StoreU(hn::Xor(hn::DemoteTo(narrow, level), flip), narrow,
                 reinterpret_cast<uint8_t*>(bytes + first + i));
    }
  }
  return sum_of(offset);
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(quantize_weights);
HWY_EXPORT(quantize_activations);

void quantize_panel(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel) {
  HWY_DYNAMIC_DISPATCH(quantize_weights)(values, inputs, layout, panel);
}

float quantize_row(const float* row, int64_t inputs, const PackedLayout& layout, bool signed_bytes,
                   std::byte* bytes, ActivationBlock* blocks) {
  return HWY_DYNAMIC_DISPATCH(quantize_activations)(row, inputs, layout, signed_bytes, bytes,
                                                    blocks);
}

}  // namespace treadle::cpu
#endif
